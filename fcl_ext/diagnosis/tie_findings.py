"""The findings about what is tied to a class."""

from collections.abc import Iterator

from fcl_ext.diagnosis.casts import Cast
from fcl_ext.diagnosis.examination import Examination
from fcl_ext.diagnosis.marks import Mark
from fcl_ext.diagnosis.reliance import Reliance
from fcl_ext.diagnosis.verdict import ROBUST, Finding

NOUNS = {"mark": "mark", "border": "border", "cast": "colour cast"}
_PLACES = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)


def about_ties(found: Examination) -> Iterator[Finding]:
    channels = found.parts[0].channels
    for tie, reliance in zip(found.ties, found.reliances, strict=True):
        label, noun = found.sample.data.classes[tie.label], NOUNS[tie.kind]
        value = reliance.value if reliance else None
        advice = "If it does not belong there, remove it, or add it to the other classes too."
        if isinstance(tie, Cast):
            text = f"Class “{label}” has a colour cast: {_levels(found, tie)}."
        else:
            text = f"Class “{label}” has a {noun}{_place(tie)} that the other classes lack."
            if not found.sample.is_robust:
                advice += f" {ROBUST} blanks marks that many images share."
        text += f" On held-out images, p {_p_value(tie.p_value)}."
        handled = bool(found.sample.is_robust and reliance and not reliance.followed)
        advice = "" if handled else advice
        yield Finding(tie.kind, not handled, f"a {noun}", channels, text, advice, label, value)
        if reliance:
            text = _reliance(reliance, noun, f"“{label}”")
            yield Finding(
                "reliance", reliance.followed, f"a {noun}", channels, text, "", label, value
            )


def _reliance(reliance: Reliance, noun: str, name: str) -> str:
    others, members = reliance.others, reliance.members
    opening = "The encoder follows" if reliance.followed else "The encoder was not found to follow"
    return (
        f"{opening} the {noun} of {name} (reliance {reliance.value:.2f}). A linear probe takes "
        f"{others.present:.0%} of other images for {name} when they are given it, and "
        f"{others.absent:.0%} when not. It recognises {members.present:.0%} of {name} with it, "
        f"and {members.absent:.0%} without."
    )


def _place(mark: Mark) -> str:
    if mark.kind == "border":
        return ""
    centre = mark.region.nonzero().float().mean(0).tolist()
    row, column = (int(3 * at / side) for at, side in zip(centre, mark.region.shape, strict=True))
    return f" at the {_PLACES[row][column]}"


def _levels(found: Examination, cast: Cast) -> str:
    channel = int((cast.levels - cast.usual).abs().amax(0).argmax())
    name = [name for part in found.parts for name in part.channel_names][channel]
    own, usual = (
        "{:.0%} to {:.0%}".format(*levels[:, channel].tolist())
        for levels in (cast.levels, cast.usual)
    )
    return f"its {name} values run from {own}, and the other classes' from {usual}"


def _p_value(p: float) -> str:
    return "< 0.000001" if p < 1e-6 else f"= {p:.1g}"
