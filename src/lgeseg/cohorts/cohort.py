"""Finds the cases in the folders and manifests that a user names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lgeseg.cohorts.case import Found
from lgeseg.cohorts.export import find_in_export
from lgeseg.cohorts.layouts import find_in_layouts
from lgeseg.cohorts.manifest import read_manifest
from lgeseg.cohorts.nnunet import find_in_nnunet, is_nnunet
from lgeseg.imaging.folders import natural_order, visible_files
from lgeseg.imaging.inputs import is_volume_file
from lgeseg.schemas.config import DataSettings
from lgeseg.schemas.errors import InputError


def find_cohort(
    sources: Sequence[Path],
    settings: Mapping[str, DataSettings],
    find: Callable[[Path], Found] | None = None,
) -> Found:
    """With several data sets, patients are named `dataset/patient`, so equal names stay apart."""
    cohort = Found()
    datasets = _name_datasets(sources)
    for name in settings.keys() - datasets.keys():
        cohort.problems.append(
            f"The configuration has [data.{name}], but the data sets are: {', '.join(datasets)}."
        )
    for name, source in datasets.items():
        try:
            found = (find or find_cases)(source)
        except InputError as error:
            found = Found(problems=[str(error)])
        cohort.problems += found.problems
        given = settings.get(name, DataSettings())
        for case in sorted(found.cases, key=lambda case: natural_order(case.patient)):
            case = replace(
                case,
                dataset=name,
                patient=f"{name}/{case.patient}" if len(datasets) > 1 else case.patient,
                sequence=given.sequence or case.sequence,
                mask_values=given.mask_values or case.mask_values,
            )
            if case.sequence:
                cohort.cases.append(case)
            else:
                advice = case.how_to_set('sequence = "LGE"')
                cohort.problems.append(f"Nothing says which sequence {name} holds. {advice}")
    return cohort


def _name_datasets(sources: Sequence[Path]) -> dict[str, Path]:
    datasets: dict[str, Path] = {}
    for source in dict.fromkeys(source.resolve() for source in sources):
        name = source.stem if source.is_file() else source.name
        datasets[f"{name}-{len(datasets) + 1}" if name in datasets else name] = source
    return datasets


def find_cases(source: Path) -> Found:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_file():
        if source.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise InputError(f"{source} is neither a folder nor a CSV manifest.")
        found = read_manifest(source)
    elif is_nnunet(source):
        found = find_in_nnunet(source)
    else:
        found = find_in_layouts(list(filter(is_volume_file, visible_files(source))))
        found = found if found.cases or found.problems else find_in_export(source)
    if not (found.cases or found.problems):
        raise InputError(
            f"No scans were found in {source}. lgeseg reads folders laid out like MS-CMRSeg, ACDC, "
            "EMIDEC, MyoPS, M&Ms or nnU-Net, DICOM exports with a SEG for each LGE stack, "
            "and a CSV file with the columns patient, sequence, image, mask."
        )
    return found
