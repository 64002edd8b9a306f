"""Grid Engine's commands, as of 8.1.9. docs/gridengine.md describes them for users."""

COMMANDS = {
    name: f"{__name__}.{name}"
    for name in [
        "qsub",
        "qrsh",
        "qstat",
        "qdel",
        "qhold",
        "qrls",
        "qmod",
        "qacct",
        "qhost",
        "qconf",
    ]
}
COMMANDS["qalter"] = f"{__name__}.altering.qalter"
