"""Which body parts a class can cover, judged by its name."""

from mmbodyparse.structures.names import split_side

_ARM, _LEG = "upper_arm lower_arm", "upper_leg lower_leg"
# Parts, and the names of the classes that can cover them. Names are singular, with no separators.
_CLASS_NAMES = {
    "head": "head face hair hat cap helmet headwear neck ear eye nose mouth lip beard "
    "glass sunglass eyeglass earring",
    "torso": "torso torsoskin trunk chest belt scarf tie necklace vest bra",
    "upper_arm": "upperarm",
    "lower_arm": "lowerarm forearm hand glove bracelet watch",
    "upper_leg": "upperleg thigh",
    "lower_leg": "lowerleg calf calve shin foot feet sock shoe footwear boot clog flat heel "
    "loafer pump sandal slipper sneaker wedge",
    "skirt": "skirt",
    _ARM: "arm sleeve",
    _LEG: "leg legging stocking tight",
    f"torso {_ARM}": "upperbody top tanktop shirt tshirt blouse blazer bodysuit cardigan "
    "hoodie jacket jumper sweater sweatshirt",
    "torso upper_leg": "short panty pantie underwear intimate swimwear swimsuit romper",
    f"torso {_LEG}": "lowerbody lowerclothe pant trouser jean",
    f"torso {_ARM} upper_leg": "upperclothe",
    f"torso {_ARM} upper_leg skirt": "coat cape",
    f"torso {_ARM} {_LEG}": "jumpsuit overall suit",
    f"torso {_ARM} {_LEG} skirt": "dress gown robe",
    f"head torso {_ARM} {_LEG}": "skin",
}
_PARTS_BY_NAME = {
    name: tuple(parts.split()) for parts, names in _CLASS_NAMES.items() for name in names.split()
}


def match_class_name(name: str) -> tuple[str | None, tuple[str, ...]]:
    """Find the body parts that a class can cover.

    The whole name is looked up first, then its last word, each in the singular too: "T-Shirts"
    and "long_sleeve_shirt" both match, and "hand bag" does not.

    Args:
        name: A class name in any spelling.

    Returns:
        The class's side ("left", "right" or None) and its parts, which are empty if the name is
        not a known body part or garment.
    """
    side, base_name = split_side(name)
    words = base_name.split("_")
    last_word = "" if words[-1] == "top" else words[-1]  # "counter top" is no garment
    for word in ("".join(words), last_word):
        for form in (word, word.removesuffix("s"), word.removesuffix("es")):
            if form in _PARTS_BY_NAME:
                return side, _PARTS_BY_NAME[form]
    return side, ()
