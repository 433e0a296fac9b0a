# One image for every role. From the repository's root: docker build -f deploy/Dockerfile -t colonnade .
# For extras, add --build-arg EXTRAS=torch,signals,sql,cluster or some of them.
FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
ENV PIP_CONSTRAINT=/opt/colonnade/constraints.txt

# Dependencies and extras have layers of their own, so a change to the source rebuilds in seconds.
COPY pyproject.toml constraints.txt /opt/colonnade/
RUN python -c "import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)['project']['dependencies'], sep='\n')" \
        < /opt/colonnade/pyproject.toml > /opt/requirements.txt \
    && pip install -r /opt/requirements.txt

ARG EXTRAS=""
# The default build of torch brings several gigabytes of CUDA.
RUN case ",$EXTRAS," in *,torch,*) pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; esac
RUN python -c "import sys, tomllib; extras = tomllib.load(sys.stdin.buffer)['project']['optional-dependencies']; \
        print(*(line for name in '$EXTRAS'.split(',') if name for line in extras[name]), sep='\n')" \
        < /opt/colonnade/pyproject.toml >> /opt/requirements.txt \
    && pip install -r /opt/requirements.txt

COPY . /opt/colonnade
RUN pip install --no-deps /opt/colonnade \
    && groupadd --gid 10001 colonnade \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp colonnade \
    && install -d -o colonnade -g colonnade /site /results

# numba keeps its compiled loops beside their source, which no party may write to.
ENV NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
WORKDIR /site
ENTRYPOINT ["colonnade"]
CMD ["--help"]
