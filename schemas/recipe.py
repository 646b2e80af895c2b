"""A recipe: everything that decides how a model is trained and run. It is data, not code."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Share = Annotated[float, Field(ge=0, le=1)]
# Both networks halve an image at most four times.
SIZE_MULTIPLE_PX = 16


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Preprocessing(Settings):
    pixel_mm: Annotated[float, Field(ge=0.5, le=5)] = 1.25
    window: tuple[Share, Share] = (0.04, 0.996)
    clahe_clip: PositiveFloat = 2.0
    clahe_tile_mm: Annotated[float, Field(ge=20)] = 80.0


class Network(Settings):
    kind: Literal["compact", "paper"] = "compact"
    # With AVX-512, batch normalisation is ten times slower unless a width is a multiple of 16.
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (32, 48, 96, 128)
    standardise_input: bool = True
    findings: bool = True


class Augmentation(Settings):
    rotation_deg: Annotated[float, Field(ge=0, le=180)] = 180.0
    upright: Share = 0.7
    mirror: bool = True
    zoom: Annotated[float, Field(ge=1)] = 1.3
    elastic_mm: NonNegativeFloat = 3.0
    shift_mm: NonNegativeFloat = 20.0
    anywhere: Share = 0.12
    crop: Share = 0.25
    intensity_shift: NonNegativeFloat = 0.3
    contrast: Share = 0.8
    magnitude: Share = 0.3
    scar: Share = 0.6


class Stage(Settings):
    steps: Annotated[int, Field(ge=0)]
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat
    epoch_steps: PositiveInt = 100
    patience: PositiveInt | None = None

    def for_scoring(self) -> Self:
        """A brief one, for a network that is only there to be scored."""
        return self.model_copy(update={"steps": round(self.steps / 5), "patience": None})


class Optimisation(Settings):
    optimiser: Literal["muon", "adam"] = "muon"
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    weight_decay: NonNegativeFloat = 0.05
    cross_entropy: NonNegativeFloat = 1.0
    background_dice: bool = False
    findings: NonNegativeFloat = 0.3


class Inference(Settings):
    # More would magnify the window's margin away, and cut a large heart.
    zoom: Annotated[float, Field(ge=0.7, le=1.1)] = 1.1
    mirror: bool = True
    slice_smoothing_mm: NonNegativeFloat = 6.0
    least_confidence: Share = 0.5


class Recipe(Settings):
    """The fields' own defaults are the `default` recipe. docs/configuration.md explains each."""

    preprocessing: Preprocessing = Preprocessing()
    network: Network = Network()
    patch_px: Annotated[int, Field(ge=32, multiple_of=SIZE_MULTIPLE_PX)] = 128
    augmentation: Augmentation = Augmentation()
    optimisation: Optimisation = Optimisation()
    source: Stage = Stage(steps=4000, learning_rate=3e-3)
    adapt: Stage = Stage(steps=9000, learning_rate=2e-3)
    rehearsal: Annotated[float, Field(ge=0, lt=1)] = 0.4
    fine_tune: Stage = Stage(steps=2000, learning_rate=7e-4)
    inference: Inference = Inference()


PAPER = Recipe(
    preprocessing=Preprocessing(pixel_mm=1.45, window=(0, 0.998)),
    network=Network(
        kind="paper", widths=(32, 64, 128, 256), standardise_input=False, findings=False
    ),
    patch_px=224,
    augmentation=Augmentation(
        rotation_deg=30,
        upright=0,
        zoom=1.2,
        elastic_mm=6,
        # The paper crops the image's centre, so the heart's place in a patch varies.
        shift_mm=40,
        anywhere=0,
        crop=0,
        contrast=0,
        magnitude=0,
        scar=0,
    ),
    optimisation=Optimisation(
        optimiser="adam", schedule="constant", weight_decay=0, cross_entropy=0, background_dice=True
    ),
    source=Stage(steps=5000, batch_size=16, learning_rate=1e-4, epoch_steps=100, patience=20),
    adapt=Stage(steps=5000, batch_size=4, learning_rate=1e-4, epoch_steps=50, patience=20),
    rehearsal=0,
    fine_tune=Stage(steps=5000, batch_size=4, learning_rate=1e-4, epoch_steps=50, patience=20),
    inference=Inference(zoom=1, mirror=False, slice_smoothing_mm=0, least_confidence=0),
)

# Small enough to learn the phantom in about a minute. It is not meant for real scans.
DEMO = Recipe(
    preprocessing=Preprocessing(pixel_mm=2.0),
    network=Network(widths=(16, 32, 32, 48)),
    patch_px=80,
    source=Stage(steps=400, learning_rate=6e-3, epoch_steps=50),
    adapt=Stage(steps=500, learning_rate=4e-3, epoch_steps=50),
    fine_tune=Stage(steps=200, learning_rate=1e-3, epoch_steps=50),
)

RECIPES = {"default": Recipe(), "paper": PAPER, "demo": DEMO}
