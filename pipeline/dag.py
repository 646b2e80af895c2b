"""The pipeline, from NIfTI files to a pushed model. Every runner runs this one."""

# `tfx.v1` has these too, but spends seconds on importing Google Cloud's clients.
from ml_metadata.proto.metadata_store_pb2 import ConnectionConfig
from tfx.components import Evaluator, ExampleValidator, StatisticsGen, Trainer, Transform
from tfx.dsl.components.common.resolver import Resolver
from tfx.dsl.input_resolution.strategies.latest_blessed_model_strategy import (
    LatestBlessedModelStrategy,
)
from tfx.orchestration.pipeline import Pipeline
from tfx.proto.pusher_pb2 import PushDestination
from tfx.proto.trainer_pb2 import EvalArgs, TrainArgs
from tfx.proto.transform_pb2 import SplitsConfig
from tfx.types.channel import Channel, union
from tfx.types.standard_artifacts import Model, ModelBlessing

from lgeseg.cohorts.plan import Plan
from lgeseg.components import trainer, transform
from lgeseg.components.blessing import BlessingGate
from lgeseg.components.evaluation import eval_config
from lgeseg.components.example_gen import NiftiExampleGen
from lgeseg.components.fingerprint import code_digest, digest
from lgeseg.components.packager import Packager
from lgeseg.components.pusher import Pusher
from lgeseg.components.report import RunReport
from lgeseg.components.starting_model import StartingModel
from lgeseg.components.validation import AnomalyGate, RecordSchema, schema_text
from lgeseg.pipeline.planning import draft_card
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config
from lgeseg.schemas.features import Split
from lgeseg.schemas.model_card import MODEL_NAME

SOURCE, ADAPT = Split.SOURCE.value, Split.ADAPT.value

_READING_CODE = ("cohorts/case", "imaging/")
_BEAM_ARGS = (
    # Beam's default runner downloads a program.
    "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    # Without an image's name, TFX builds a source package of itself for every component.
    "--sdk_container_image=unused",
    "--no_pipeline_type_check",
    "--tfxio_use_byte_size_batching",
)
# For ingest alone. This runner computes only a graph's last branch, and merges a step's tagged
# outputs. Statistics, Transform and evaluation need both.
_DASK_ARGS = ("--runner=apache_beam.runners.dask.dask_runner.DaskRunner", "--dask_partition_size=4")


def build_pipeline(
    plan: Plan, config: Config, run: RunFolder, connection: ConnectionConfig
) -> Pipeline:
    planned = plan.model_dump_json(include={"entries", "start", "scoring_folds"})
    scored, rehearsed = plan.scored_split.value, [SOURCE] if Split.SOURCE in plan.splits else []
    ingest = NiftiExampleGen(
        plan=planned,
        code=code_digest(*_READING_CODE, "components/example_gen"),
    )
    if config.dask_scheduler:
        ingest.with_beam_pipeline_args(
            [*_DASK_ARGS, f"--dask_client_address={config.dask_scheduler}"]
        )
    examples = ingest.outputs["examples"]
    record_schema = RecordSchema(text=schema_text())
    schema = record_schema.outputs["schema"]
    statistics = StatisticsGen(examples=examples, schema=schema)
    validator = ExampleValidator(statistics.outputs["statistics"], schema)
    gate = AnomalyGate(anomalies=validator.outputs["anomalies"])

    # The test split is not transformed, so no Trainer can reach it.
    prepare = Transform(
        examples=examples,
        schema=schema,
        preprocessing_fn=f"{transform.__name__}.preprocessing_fn",
        splits_config=SplitsConfig(analyze=[ADAPT], transform=[*rehearsed, ADAPT]),
        custom_config={
            "preprocessing": config.recipe.preprocessing.model_dump(),
            "code": code_digest("models/clahe", "models/preprocessing", "components/transform"),
        },
        disable_statistics=True,
        disable_analyzer_cache=True,
    )
    prepare.add_upstream_node(gate)

    settings = trainer.TrainerSettings(
        recipe=config.recipe,
        seed=config.seed,
        card=draft_card(plan, config),
        stage=config.recipe.fine_tune if plan.start else config.recipe.adapt,
        checkpoints=run.checkpoints,
        code=trainer.trainer_code(),
    )
    if plan.start:
        start = StartingModel(
            folder=str(plan.start.folder), fingerprint=plan.start.card.fingerprint
        )
    else:
        first = {"stage": config.recipe.source, "card": draft_card(plan, config, Split.SOURCE)}
        start = _trainer(prepare, settings.model_copy(update=first), [SOURCE], None)
        start.with_id("SourceTrainer")
    last = settings.model_copy(update={"scoring_folds": plan.scoring_folds})
    each = last if config.folds == 1 else settings
    folds = [
        _trainer(
            prepare,
            each.model_copy(update={"fold": fold, "folds": config.folds}),
            [ADAPT, *rehearsed],
            base_model=start.outputs["model"],
        ).with_id("LgeTrainer" if config.folds == 1 else f"LgeTrainer{fold + 1}")
        for fold in range(config.folds)
    ]
    adapted = list(folds)
    if config.folds > 1:
        adapted.append(
            trainer.Ensemble(
                settings=last.model_dump_json(),
                transform_graph=prepare.outputs["transform_graph"],
                folds=union([fold.outputs["model"] for fold in folds]),
            )
        )
    model = adapted[-1].outputs["model"]

    latest_blessed = Resolver(
        strategy_class=LatestBlessedModelStrategy,
        model=Channel(type=Model),
        model_blessing=Channel(type=ModelBlessing),
    ).with_id("LatestBlessedModel")
    latest_blessed.add_upstream_node(adapted[-1])
    evaluator = Evaluator(
        examples=examples,
        example_splits=[scored],
        model=model,
        baseline_model=latest_blessed.outputs["model"],
        eval_config=eval_config(),
    )
    start_evaluator = Evaluator(
        examples=examples,
        example_splits=[scored],
        model=start.outputs["model"],
        eval_config=eval_config(),
    ).with_id("StartEvaluator")
    start_evaluator.add_upstream_node(evaluator)
    blessing_gate = BlessingGate(
        plan=planned,
        dice_floor=config.dice_floor,
        scar_floor=config.scar_floor,
        in_sample=int(scored == ADAPT and not plan.scoring_folds),
        code=code_digest("analysis/blessing", "components/blessing", "components/evaluation"),
        model=model,
        evaluation=evaluator.outputs["evaluation"],
        start_evaluation=start_evaluator.outputs["evaluation"],
        latest_blessed=latest_blessed.outputs["model"],
    )
    blessing = blessing_gate.outputs["blessing"]
    packager = Packager(
        code=code_digest("components/packager", "schemas/model_card"),
        model=model,
        blessing=blessing,
    )
    pusher = Pusher(
        model=packager.outputs["packaged"],
        model_blessing=blessing,
        push_destination=PushDestination(filesystem={"base_directory": str(run.serving)}),
    )
    trainers = folds if plan.start else [start, *folds]
    report = RunReport(
        plan=planned,
        config=config.model_dump_json(exclude={"beam_args", "dask_scheduler"}),
        code=code_digest("analysis/scores", "reports/", "components/report"),
        model=model,
        blessing=blessing,
        trainer_runs=union([one.outputs["model_run"] for one in trainers]),
    )
    report.add_upstream_node(pusher)

    return Pipeline(
        # Run folders that share a MySQL database must not share a baseline.
        pipeline_name=f"{MODEL_NAME}-{digest(str(run.root))}"
        if connection.HasField("mysql")
        else MODEL_NAME,
        pipeline_root=str(run.artifacts),
        components=[
            *(ingest, record_schema, statistics, validator, gate, prepare),
            *(start, *adapted, latest_blessed, evaluator, start_evaluator),
            *(blessing_gate, packager, pusher, report),
        ],
        metadata_connection_config=connection,
        beam_pipeline_args=[*_BEAM_ARGS, *config.beam_args],
        enable_cache=True,
    )


def _trainer(
    prepare: Transform,
    settings: trainer.TrainerSettings,
    splits: list[str],
    base_model: Channel | None,
) -> Trainer:
    return Trainer(
        examples=prepare.outputs["transformed_examples"],
        transform_graph=prepare.outputs["transform_graph"],
        base_model=base_model,
        run_fn=f"{trainer.__name__}.run_fn",
        train_args=TrainArgs(splits=splits),
        eval_args=EvalArgs(splits=splits[:1]),
        custom_config=settings.as_config(),
    )
