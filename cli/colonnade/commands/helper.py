"""`colonnade helper`."""

from colonnade.commands.options import ConfigFile, Insecure


def helper(file: ConfigFile, insecure: Insecure = False) -> None:
    """Run the helper until stopped. It holds no data and writes nothing."""
    from colonnade.parties import credentials_of, play, prepare_process
    from colonnade_common.federation.loading import load_config
    from colonnade_helper.service import serve

    async def role() -> None:
        config = load_config(file)
        await serve(config, credentials_of(config, insecure=insecure))

    prepare_process("helper", insecure=insecure)
    play("helper", role())
