"""The peers. This runs in their own environment, which has no lgeseg."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from benchmarks.timing import serve_cases, warm_median

_VALUES = (200, 500, 600)


def nnunet(scan: str, mask: str) -> float:
    """nnU-Net plans its own 2d network for the scan. Random weights cost the same."""
    with tempfile.TemporaryDirectory() as folder:
        names = ("raw", "preprocessed", "results")
        os.environ.update({f"nnUNet_{name}": f"{folder}/{name}" for name in names})
        import torch
        from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
        from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
        from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
        from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
        from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

        description = _write_dataset(Path(folder, "raw", "Dataset001_LGE"), scan, mask)
        planning.extract_fingerprint_dataset(1, num_processes=1)
        plans = PlansManager(planning.plan_experiment_dataset(1)[0])
        plan = plans.get_configuration("2d")
        architecture = (
            plan.network_arch_class_name,
            plan.network_arch_init_kwargs,
            plan.network_arch_init_kwargs_req_import,
        )
        network = get_network_from_plans(*architecture, 1, 4, deep_supervision=False)
        predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"))
        predictor.manual_initialization(
            network, plans, plan, [network.state_dict()], description, "nnUNetTrainer", None
        )
        image, properties = SimpleITKIO().read_images([scan])
        return warm_median(
            lambda: predictor.predict_single_npy_array(image, dict(properties)), runs=1
        )


def _write_dataset(folder: Path, scan: str, mask: str) -> dict[str, Any]:
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True)
    (folder / "imagesTr/a_0000.nii.gz").symlink_to(scan)
    true = nib.load(mask)
    labels = np.searchsorted((0, *_VALUES), true.dataobj).astype(np.uint8)
    nib.Nifti1Image(labels, true.affine).to_filename(folder / "labelsTr/a.nii.gz")
    description = {
        "channel_names": {"0": "LGE"},
        "labels": {"background": 0, "Myo": 1, "LV": 2, "RV": 3},
        "numTraining": 1,
        "file_ending": ".nii.gz",
    }
    (folder / "dataset.json").write_text(json.dumps(description))
    return description


def pytorch(widths: str, patch_px: str, batch_size: str, precision: str) -> float:
    """The default network, channels-last. It is spared the input pipeline."""
    import torch
    from torch import nn

    def block(before: int, width: int, size: int = 3, stride: int = 1) -> nn.Module:
        convolve = nn.Conv2d(before, width, size, stride, 1, bias=False)
        return nn.Sequential(convolve, nn.BatchNorm2d(width), nn.ReLU(inplace=True))

    own = json.loads(widths)
    down = [
        nn.Sequential(block(before, width, 4 if before == 1 else 3, 2), block(width, width))
        for before, width in zip([1, *own], own, strict=False)
    ]
    middle = [block(own[-1], own[-1]) for _ in range(2)]
    unfold = [nn.Conv2d(a, 4 * b, 1) for a, b in zip(own[::-1], [*own[-2::-1], 4], strict=True)]
    up = [block(width, width) for width in own[-2::-1]]
    network = nn.ModuleList(down + middle + unfold + up).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    shape = (int(batch_size), 4, int(patch_px), int(patch_px))
    image, true = torch.randn(shape)[:, :1], torch.randn(shape).softmax(1)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in precision):
            maps = [image.contiguous(memory_format=torch.channels_last)]
            for layer in down:
                maps.append(layer(maps[-1]))
            x = maps.pop()
            for layer in middle:
                x = x + layer(x)
            for widen, layer in zip(unfold, up, strict=False):
                x = layer(nn.functional.pixel_shuffle(widen(x), 2) + maps.pop())
            logits = nn.functional.pixel_shuffle(unfold[-1](x), 2).float()
        predicted = logits.softmax(1)
        dice = 2 * (predicted * true).sum((0, 2, 3)) / (predicted + true).sum((0, 2, 3))
        optimiser.zero_grad()
        (nn.functional.cross_entropy(logits, true) - dice.mean()).backward()
        optimiser.step()

    return warm_median(step, runs=40, warm_ups=5)


def scores(library: str, predicted: str, true: str) -> float:
    """Dice, HD, HD95 and ASD of the three structures."""
    ours, theirs = (np.asarray(nib.load(file).dataobj) for file in (predicted, true))
    spacing = [float(mm) for mm in nib.load(true).header.get_zooms()]
    one = {"surface-distance": _surface_distance, "MedPy": _medpy}[library]
    runs, warm_ups = (1, 0) if library == "MedPy" else (5, 1)
    return warm_median(
        lambda: [one(ours == value, theirs == value, spacing) for value in _VALUES], runs, warm_ups
    )


def _surface_distance(a: np.ndarray, b: np.ndarray, spacing: list[float]) -> object:
    import surface_distance as peer

    distances = peer.compute_surface_distances(b, a, spacing)
    return (
        peer.compute_dice_coefficient(b, a),
        [peer.compute_robust_hausdorff(distances, percent) for percent in (100, 95)],
        peer.compute_average_surface_distance(distances),
    )


def _medpy(a: np.ndarray, b: np.ndarray, spacing: list[float]) -> object:
    from medpy.metric import binary

    return binary.dc(a, b), [f(a, b, spacing) for f in (binary.hd, binary.hd95, binary.assd)]


if __name__ == "__main__":
    serve_cases({"nnunet": nnunet, "pytorch": pytorch, "scores": scores})
