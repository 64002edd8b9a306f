"""XML as a tree whose elements know their lines, which ElementTree's do not."""

from dataclasses import dataclass, field
from xml.parsers import expat

from headway.compat.conversion import mistake

_DEEPEST = 32


@dataclass
class Element:
    tag: str
    attributes: dict[str, str]
    place: str
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


def parse(data: bytes) -> Element:
    parser = expat.ParserCreate()
    inside = [Element("", {}, "")]

    def here() -> str:
        return f"line {parser.CurrentLineNumber}"

    def begin(tag: str, attributes: dict[str, str]) -> None:
        if len(inside) > _DEEPEST:
            raise mistake(here(), f"Elements are nested more than {_DEEPEST} deep.")
        element = Element(tag, attributes, here())
        inside[-1].children.append(element)
        inside.append(element)

    def refuse(*_: object) -> None:
        # A few entities can expand to gigabytes or name other files; defaults multiply likewise.
        hint = "Write their values out, and delete the DOCTYPE."
        raise mistake(here(), "XML entities and default attributes are not accepted.", hint)

    parser.StartElementHandler = begin
    parser.EndElementHandler = lambda _: inside.pop()
    parser.CharacterDataHandler = lambda text: inside[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = parser.AttlistDeclHandler = refuse
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: its encoding
        problem = str(error).partition(": line")[0]
        raise mistake(here(), f"This is not valid XML: {problem}.") from None
    return inside[0].children[0]
