"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Data = Annotated[list[Path], Argument(help="Folders of labelled scans, or CSV manifests.")]
AdaptOn = Annotated[
    str,
    Option(
        metavar="PATIENT,...",
        help="LGE patients to fine-tune on; the other labelled ones are the test set. "
        "Without it, the split is drawn by seed.",
    ),
]
RecipeName = Annotated[str, Option(help="default, or paper for the published method.")]
ConfigFile = Annotated[Path | None, Option(help="A TOML file of settings.")]
Folds = Annotated[
    int | None, Option(help="Cross-validate over the adaptation patients, and push the ensemble.")
]
Seed = Annotated[int | None, Option(help="Fixes the split, the weights and the augmentation.")]
Json = Annotated[bool, Option("--json", help="Print JSON, not tables.")]
Values = Annotated[
    str,
    Option(
        help="The mask's values: acdc, emidec, or as in myo=1,lv=2,rv=3. "
        "It may also have scar=, mvo= and background=, and several values as in 4+5."
    ),
]
Series = Annotated[int | None, Option(help="Which series of a DICOM folder, if it has several.")]
Phase = Annotated[
    int | None, Option(help="Which phase of a DICOM series, or volume of a 4D file, from 1.")
]
Scar = Annotated[
    Literal["anchored", "fwhm", "nsd"] | None,
    Option(help="Find scar by this threshold rule, even if the model or the mask has its own."),
]
Sd = Annotated[float | None, Option(help="The n of the nsd rule; 5 unless given.")]
