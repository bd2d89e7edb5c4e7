"""The findings about an encoder's features as a whole."""

from collections.abc import Iterator

from fcl_ext.diagnosis.examination import Examination, Learned
from fcl_ext.diagnosis.features import Features
from fcl_ext.diagnosis.parts import Part, name_channels
from fcl_ext.diagnosis.verdict import Finding

# Of the image's sensitivity. An untrained encoder gives a digit beside a photograph 0.3 of it.
_RIVAL_SHARE = 0.5
_LEARNED_SHARE = 0.5
_COLLAPSED_SHARE = 0.25


def about_encoder(found: Examination, learned: Learned) -> list[Finding]:
    return [*_rivals(found, learned), *_imitation(found, learned), _rank(learned)]


def sensitivity_to(part: Part, learned: Learned, features: Features) -> float:
    return features.sensitivity[learned.groups.index(part.channels)]


def _rivals(found: Examination, learned: Learned) -> Iterator[Finding]:
    image, *rivals = found.parts
    for part in rivals:
        own, kept = (sensitivity_to(each, learned, learned.trained) for each in (part, image))
        at_first = sensitivity_to(image, learned, learned.untrained or learned.trained)
        where = name_channels(part.channels, found.parts)
        text = (
            f"The features' sensitivity is {own:.2f} to {where} and {kept:.2f} to the image "
            f"({at_first:.2f} before training). 1 means that a part decides them alone."
        )
        has_own_stage = found.sample.is_robust and part.is_picture
        alarm = own > _RIVAL_SHARE * kept and not has_own_stage
        yield Finding("reliance", alarm, where, part.channels, text)


def _imitation(found: Examination, learned: Learned) -> Iterator[Finding]:
    untrained = learned.untrained.explained if learned.untrained else [0.0] * len(found.scores)
    shares = zip(learned.trained.explained, untrained, found.scores, strict=True)
    suspects = [row for row in shares if row[2] in found.identifying]
    if suspects := [row for row in suspects if row[2].statistic.part.is_picture]:
        after, before, score = max(suspects, key=lambda row: row[0] - row[1])
        subject = f"the {score.statistic.title}"
        aside = f" ({before:.0%} before training)" if learned.untrained else ""
        text = f"A linear fit to {subject} explains {after:.0%} of the features' variance{aside}."
        alarm = after > max(before, _LEARNED_SHARE)
        yield Finding("imitation", alarm, subject, score.statistic.part.channels, text)


def _rank(learned: Learned) -> Finding:
    trained, untrained = learned.trained, learned.untrained
    text = f"The {trained.width:,} features have an effective rank of {trained.effective_rank:.1f}"
    if not untrained:
        return Finding("rank", not trained.rank, "", [], f"{text}.")
    text += f" ({untrained.effective_rank:.1f} before training)."
    if trained.effective_rank < _COLLAPSED_SHARE * untrained.effective_rank:
        advice = "If the run is finished, train again with a lower `--lr` or another `--method`."
        return Finding("rank", True, "", [], text, advice)
    return Finding("rank", False, "", [], text)
