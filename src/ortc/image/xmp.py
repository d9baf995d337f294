"""XMP without the properties that restyling makes stale, under whatever prefix they are written."""

import re
from xml.dom import expatbuilder
from xml.dom.minidom import Element
from xml.parsers.expat import ExpatError

from .formats import holds_picture

_ADOBE, _GOOGLE = "http://ns.adobe.com/", "http://ns.google.com/photos/"

# Each namespace with its usual prefix, and a pattern for the stale names in it: the pixels' size,
# turn and colours, thumbnails, and whatever points to a gain map, a depth map or a video.
_STALE = {
    f"{_ADOBE}tiff/1.0/": ("tiff", "Orientation|ImageWidth|ImageLength"),
    f"{_ADOBE}exif/1.0/": ("exif", "Pixel[XY]Dimension|MakerNote"),
    f"{_ADOBE}xap/1.0/": ("xmp", "Thumbnails|PageInfo"),
    f"{_ADOBE}xmp/note/": ("xmpNote", "HasExtendedXMP"),
    f"{_ADOBE}hdr-gain-map/1.0/": ("hdrgm", ".*"),
    f"{_GOOGLE}1.0/camera/": ("GCamera", "(MotionPhoto|MicroVideo|Relit).*|(?i:hdrp.*makernote)"),
    f"{_GOOGLE}1.0/container/": ("Container", ".*"),
    f"{_GOOGLE}1.0/depthmap/": ("GDepth", ".*"),
    f"{_GOOGLE}1.0/image/": ("GImage", ".*"),
    f"{_GOOGLE}dd/1.0/device/": ("Device", ".*"),
    "http://ns.apple.com/HDRGainMap/1.0/": ("HDRGainMap", ".*"),
}


def fresh_xmp(packet: bytes) -> bytes:
    """The packet without stale properties and previews. Raises ValueError if it is no XML."""

    def clean(element: Element, outer: dict[str, str]) -> None:
        attributes = dict(element.attributes.items())
        namespaces = outer | _declared(attributes)
        for name, value in attributes.items():
            if _is_stale(name, namespaces) or holds_picture(value):
                element.removeAttribute(name)
        for child in list(element.childNodes):
            if not isinstance(child, Element):
                if holds_picture(child.data):
                    element.removeChild(child)
            elif _is_stale(child.tagName, namespaces | _declared(dict(child.attributes.items()))):
                element.removeChild(child)
            else:
                clean(child, namespaces)

    try:
        # Cameras use prefixes that they never declare, which a parser of namespaces would refuse.
        document = expatbuilder.parseString(packet[: packet.rfind(b">") + 1], namespaces=False)
        root = document.documentElement
        assert root
        clean(root, {prefix: namespace for namespace, (prefix, _) in _STALE.items()})
        text = root.toxml()
    except (ExpatError, LookupError, RecursionError) as error:
        raise ValueError(error) from error
    start = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    return f'{start}{text}<?xpacket end="w"?>'.encode()


def _declared(attributes: dict[str, str]) -> dict[str, str]:
    """The namespaces that these attributes declare, by prefix."""
    return {name[6:]: uri for name, uri in attributes.items() if name.split(":")[0] == "xmlns"}


def _is_stale(name: str, namespaces: dict[str, str]) -> bool:
    prefix, _, local = name.rpartition(":")
    known = _STALE.get(namespaces.get(prefix, "").rstrip("/") + "/")
    return bool(known and name != "xmlns" and re.fullmatch(known[1], local))
