"""The most that Headway accepts. docs/limits.md repeats these for users."""

MIB = 1 << 20

SCRIPT_BYTES = 8 * MIB
ENVIRONMENT_BYTES = 2 * MIB
COMMAND_BYTES = 2 * MIB
CONFIG_BYTES = 4 * MIB
MESSAGE_BYTES = 64 * MIB
TEXT_LENGTH = 4096  # a name, a comment, a reason or a path
ARRAY_TASKS = 100_000_000
ARRAY_RANGES = 100_000
TASK_INDEX = 2**31 - 1
DEPENDENCIES = 100_000
TASKS_SINGLED_OUT = 100_000  # of one array, held or changed apart from the rest by one request
PROCESSES = 1_000_000
HOSTS = 100_000
REQUIREMENTS = 256  # of one job, and likewise the consumables that it asks for
RETRIES = 1000
PARTS = 32  # of one job
CONNECTIONS = 4096
AMOUNT = 2**60
SECONDS = 100 * 365 * 86400
PICKLE_BYTES = 16 * MIB  # a function, a call's arguments, or its result
CALLS = 1_000_000  # of one executor, that have not ended
EXECUTORS = 1000  # of one user
MOUNTS = 100
ITEMS = 2_000_000  # of one sweep
ITEM_BYTES = 16384  # all the values of one
COLUMNS = 200
ITEMS_FILE_BYTES = 256 * MIB
PACKED_ITEMS_BYTES = 32 * MIB
