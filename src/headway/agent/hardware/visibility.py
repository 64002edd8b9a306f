"""Which GPUs a job is told of, and which it may not open."""

from headway.agent.messages import GPU_VARIABLES, Setup

Cards = tuple[tuple[int, int], ...]  # (card, thousandths), as in a Slice

_ORDER = {
    "nvidia": {b"CUDA_DEVICE_ORDER": b"PCI_BUS_ID"},
    "amd": {},
    "intel": {b"ZE_ENABLE_PCI_ID_DEVICE_ORDER": b"1", b"ZE_FLAT_DEVICE_HIERARCHY": b"COMPOSITE"},
}
# ROCm applies these on top of its own, so what the submitter had in them would hide the job's.
_ALSO_READ_BY_ROCM = (b"HIP_VISIBLE_DEVICES", b"CUDA_VISIBLE_DEVICES", b"GPU_DEVICE_ORDINAL")
_NO_INTEL_CARD = "9999"  # an empty mask would show them all


def labels(setup: Setup, cards: Cards) -> list[str]:
    ids = dict.fromkeys(card for card, _ in cards)
    return [setup.cards[card] if card < len(setup.cards) else str(card) for card in ids]


def announce(variables: dict[bytes, bytes], setup: Setup, own: Cards, of_the_job: Cards) -> None:
    names = labels(setup, own)
    if setup.guarded_files:  # the vendor's library counts only the cards that it can open
        in_sight = labels(setup, tuple(sorted({*of_the_job, *own})))
        names = [str(in_sight.index(name)) if name.isdigit() else name for name in names]
    if setup.gpu_vendor == "amd":
        for name in _ALSO_READ_BY_ROCM:
            variables.pop(name, None)
    nothing = _NO_INTEL_CARD if setup.gpu_vendor == "intel" else ""
    variables[GPU_VARIABLES[setup.gpu_vendor].encode()] = (",".join(names) or nothing).encode()
    variables |= _ORDER[setup.gpu_vendor]


def denied(setup: Setup, held: Cards) -> set[tuple[int, int]]:
    own = (setup.card_files[card] for card, _ in held if card < len(setup.card_files))
    return set(setup.guarded_files).difference(*own)


def share(cards: Cards, local: int, amount: int) -> Cards:
    """The cards that a rank's stretch covers, with the thousandths laid end to end."""
    own, start = [], 0
    for card, thousandths in cards:
        if start < (local + 1) * amount and start + thousandths > local * amount:
            own.append((card, thousandths))
        start += thousandths
    return tuple(own)
