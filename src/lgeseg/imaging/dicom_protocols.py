"""What a DICOM image shows, as far as the tags of Siemens, GE and Philips scanners say."""

import re
from functools import lru_cache

from lgeseg.imaging.dicom_tags import Tags, number

# No LGE protocol has as many images of one slice.
MANY_FRAMES = 5
_LONGEST_TI_MS = 800


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")


_LGE = _words(
    r"[a-z]*(lge|psir|mde)[a-z]*|magir|dhe|de ?mri|delay(ed)?[a-z]*|late[ ]?(enh|gad|gd)[a-z]*|"
    r"late|del ?enh[a-z]*|viab[a-z]*|scar|ir ?tfe|tardi[a-z]+|sp(ä|ae)t[a-z]*"
)
# Also a preposition in several languages, so it counts only where nothing else is said.
_DE = _words("de")
_SHORT_AXIS = _words(r"sax?|saxs|sao|short ?ax[a-z]*|ka|kurze ?achse[n]?|petit ?axe|eje ?corto")
_LONG_AXIS = _words(
    r"(?<!\d)[234] ?(ch|c|cv|cav|kb|k|cham[a-z]*)|(two|three|four) ?ch[a-z]*|lax?|hla|vla|"
    r"[lr]vot|long ?ax[a-z]*|grand ?axe"
)
# These hold even beside a word for LGE, as in "LGE TI scout".
_NEVER = {
    "a scout or localiser": _words(
        r"[a-z]*scout|locali[sz]er?|loc|locator|survey|look ?locker|ll|3 ?pl(ane)?|cine ?ir|"
        r"calibration|ref ?scan"
    ),
    "a map": _words(r"[a-z]*map(s|ping)?|[a-z]*molli|sasha|smart1|ecv|t2 ?star"),
    "a cine": _words(r"cine[a-z]*|[a-z]*cine|ciné|tagging"),
    "early enhancement": _words(r"ege|early"),
    "a screenshot": _words(r"screen ?(save|shot|capture)s?"),
}
_UNLESS_LGE = {
    "acquired before contrast": _words(r"native?|pre ?(contrast|gad[a-z]*|gd)"),
    "a perfusion series": _words(r"perf[a-z]*|first ?pass|dynamic"),
    "a flow or angiographic series": _words(r"q?flow|venc|angio[a-z]*|mra|twist"),
    "a T2-weighted or black-blood series": _words(
        r"t2w?|stir|tirm|spair|haste|[tf]se|ssfse|(double|triple) ?ir|flair"
    ),
}
_IMAGE_TYPES = {
    "a scout or localiser": {"LOCALIZER"},
    "a map": {"MAP", "ADC", "T1MAP", "T2MAP"},
    "a screenshot": {"SCREEN", "SCREENSHOT"},
    "a projection": {"MIP", "PROJECTION"},
    "phase or imaginary images": {"P", "I", "IMAGINARY", "VELOCITY"},
    "proton-density reference images": {"PD"},
}
_RECONSTRUCTION = _words("mag|magir|magnitude|psir|psmde|ps|real")
_GE_COMPONENTS = {"0": "MAGNITUDE", "1": "PHASE", "2": "REAL", "3": "IMAGINARY"}


def description(tags: Tags) -> str:
    return tags.get("SeriesDescription") or tags.get("ProtocolName", "")


@lru_cache(maxsize=1024)
def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _names(tags: Tags) -> tuple[str, str]:
    return _plain(tags.get("SeriesDescription", "")), _plain(tags.get("ProtocolName", ""))


@lru_cache(maxsize=1024)
def _named_as(*names: str) -> str:
    """`LGE`, another kind of series, or nothing. The description outranks the protocol's name."""
    for text in names:
        for kinds in (_NEVER, {"LGE": _LGE}, _UNLESS_LGE, {"LGE": _DE}):
            if found := next((kind for kind, words in kinds.items() if words.search(text)), ""):
                return found
    return ""


def named_view(tags: Tags) -> str:
    """`short` or `long`, if the series' name gives one axis alone."""
    return _named_view(*_names(tags))


@lru_cache(maxsize=1024)
def _named_view(*names: str) -> str:
    for text in names:
        short, long = _SHORT_AXIS.search(text), _LONG_AXIS.search(text)
        if short or long:
            return "" if short and long else "short" if short else "long"
    return ""


def family(tags: Tags) -> str:
    """The name without what a radiographer changes from one slice's series to the next."""
    changing = (
        r"\d+|(?<![a-z])(bas(e|al)|mid|ap(ex|ical)|r(ep(eat)?|pt|edo)|ti|ms|sl(ice)?)(?![a-z])"
    )
    return " ".join(re.sub(changing, " ", _plain(description(tags))).split())


@lru_cache(maxsize=256)
def _type_words(image_type: str) -> frozenset[str]:
    return frozenset(re.split(r"[\\ _]", image_type.upper()))


def _component(tags: Tags) -> str:
    if tags.get("Manufacturer", "").upper().startswith("GE") and "GEImageType" in tags:
        return _GE_COMPONENTS.get(tags["GEImageType"], "")
    return tags.get("ComplexImageComponent", "")


def kind(tags: Tags) -> str:
    """Tells apart the reconstructions that share a series, such as M/ND and R/ND."""
    parts = tags.get("ImageType", "").split("\\")[2:]
    parts += [_component(tags), tags.get("PhilipsImageType", "")]
    if number(tags, "RescaleIntercept") < 0:
        parts.append("signed")
    return "/".join(dict.fromkeys(filter(None, parts))) or "image"


def is_phase_sensitive(tags: Tags) -> bool:
    if (marks := _RECONSTRUCTION.findall(_names(tags)[0])) and marks[-1].startswith("mag"):
        return False
    words = _type_words(tags.get("ImageType", ""))
    return bool(
        words & {"PSIR", "R", "REAL", "CR"}
        or _component(tags) == "REAL"
        or tags.get("PhilipsImageType") in ("CR", "R")
        or number(tags, "RescaleIntercept") < 0
    )


def is_named_phase_sensitive(tags: Tags) -> bool:
    """A protocol called PSIR makes magnitude images too, so the last such word counts."""
    marks = _RECONSTRUCTION.findall(_names(tags)[0])
    return bool(marks) and not marks[-1].startswith("mag")


def is_phase_or_imaginary(tags: Tags) -> bool:
    """GE's classic images, and enhanced ones, do not say this in their image type."""
    return _component(tags) in ("PHASE", "IMAGINARY")


def is_motion_corrected(tags: Tags) -> bool:
    return "MOCO" in _type_words(tags.get("ImageType", "")) or "moco" in _names(tags)[0]


def is_original(tags: Tags) -> bool:
    """Neither reformatted nor saved again by a workstation."""
    return not (
        _type_words(tags.get("ImageType", "")) & {"MPR", "REFORMATTED"}
        or tags.get("SOPClassUID", "").startswith("1.2.840.10008.5.1.4.1.1.7")
    )


def is_inverted(tags: Tags) -> bool:
    return (
        "IR" in tags.get("ScanningSequence", "")
        or number(tags, "InversionTime") > 0
        or tags.get("InversionRecovery") == "YES"
        or tags.get("PhilipsPrepulseType") == "INV"
        or bool(_type_words(tags.get("ImageType", "")) & {"IR", "PSIR", "CR"})
    )


def is_named_lge(tags: Tags) -> bool:
    return _named_as(*_names(tags)) == "LGE"


def says_lge(tags: Tags) -> bool:
    """For an image that is not ruled out: whether anything speaks for it."""
    return is_named_lge(tags) or is_inverted(tags) or is_phase_sensitive(tags)


def ruled_out(tags: Tags) -> str:
    """What this image is, if its tags show that it is not short-axis LGE."""
    if (modality := tags.get("Modality", "MR")) not in ("MR", "OT"):
        return f"{modality}, not MR"
    if tags.get("PhotometricInterpretation", "MONO")[:4] != "MONO":
        return "colour images"
    words = _type_words(tags.get("ImageType", ""))
    if is_phase_or_imaginary(tags):
        words |= {"P"}
    named = _named_as(*_names(tags))
    if named not in ("", "LGE"):
        return f"{named}, by its name"
    if found := next((kind for kind, marks in _IMAGE_TYPES.items() if words & marks), ""):
        return f"{found}, by its image type"
    if named_view(tags) == "long":
        return "a long-axis view, by its name"
    return "" if named else _ruled_out_by_sequence(tags)


def _ruled_out_by_sequence(tags: Tags) -> str:
    sequence = tags.get("ScanningSequence", "")
    if (phases := number(tags, "CardiacNumberOfImages")) >= MANY_FRAMES:
        return f"a cine or scout of {phases:g} phases"
    if "SE" in sequence or "EP" in sequence or tags.get("EchoPulseSequence") == "SPIN":
        return "a spin-echo or echo-planar series"
    if is_inverted(tags):
        return ""
    # Philips marks its inversion pulse only as magnetisation preparation, and in private tags.
    prepared = "MP" in tags.get("SequenceVariant", "") and "PhilipsPrepulseType" not in tags
    if (sequence and not prepared) or tags.get("InversionRecovery") == "NO":
        return "acquired with no inversion pulse"
    return ""


def has_long_inversion(tags: Tags) -> bool:
    return number(tags, "InversionTime") > _LONGEST_TI_MS
