"""`colonnade helper`."""

from colonnade.commands.options import ConfigFile, Insecure, Metrics


def helper(file: ConfigFile, metrics: Metrics = None, insecure: Insecure = False) -> None:
    """Run the helper until stopped. It holds no data and writes nothing."""
    from colonnade.parties import credentials_of, play, prepare_process
    from colonnade_common.federation.loading import load_config
    from colonnade_common.web.metrics import expose
    from colonnade_helper.service import serve

    async def role() -> None:
        config = load_config(file)
        credentials = credentials_of(config, insecure=insecure)
        if metrics:
            expose(metrics, lambda: credentials)
        await serve(config, credentials)

    prepare_process("helper", insecure=insecure)
    play("helper", role())
