# One image for every role. From the repository's root: docker build -f deploy/Dockerfile -t colonnade .
FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1

# The default build of torch brings several gigabytes of CUDA.
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch==2.13.0

# Dependencies have their own layer, so a change to the source rebuilds in seconds.
COPY pyproject.toml /opt/colonnade/
RUN python -c "import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)['project']['dependencies'], sep='\n')" \
    < /opt/colonnade/pyproject.toml | pip install -r /dev/stdin

COPY . /opt/colonnade
RUN pip install --no-deps /opt/colonnade \
    && groupadd --gid 10001 colonnade \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp colonnade \
    && install -d -o colonnade -g colonnade /site /results

USER 10001:10001
WORKDIR /site
ENTRYPOINT ["colonnade"]
CMD ["--help"]
