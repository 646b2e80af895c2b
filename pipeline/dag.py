"""The pipeline, from NIfTI files to a pushed model. Every runner runs this one."""

from ml_metadata.proto.metadata_store_pb2 import ConnectionConfig
from tfx import v1 as tfx
from tfx.types.channel import union

from lgeseg.cohorts.plan import Plan
from lgeseg.components import trainer, transform
from lgeseg.components.evaluation import eval_config
from lgeseg.components.example_gen import NiftiExampleGen
from lgeseg.components.fingerprint import code_digest, digest
from lgeseg.components.packager import Packager
from lgeseg.components.pusher import Pusher
from lgeseg.components.report import RunReport
from lgeseg.components.validation import AnomalyGate, RecordSchema, schema_text
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config
from lgeseg.schemas.features import Split
from lgeseg.schemas.model_card import MODEL_NAME

SOURCE, ADAPT, TEST = (split.value for split in Split)

_READING_CODE = ("cohorts/case", "imaging/")
_BEAM_ARGS = (
    # Beam's default runner downloads a program.
    "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    # Without an image's name, TFX builds a source package of itself for every component.
    "--sdk_container_image=unused",
    "--no_pipeline_type_check",
    "--tfxio_use_byte_size_batching",
)


def build_pipeline(
    plan: Plan, config: Config, run: RunFolder, connection: ConnectionConfig
) -> tfx.dsl.Pipeline:
    planned = plan.model_dump_json(include={"entries"})
    ingest = NiftiExampleGen(
        plan=planned,
        code=code_digest(*_READING_CODE, "components/example_gen"),
    )
    examples = ingest.outputs["examples"]
    record_schema = RecordSchema(text=schema_text())
    schema = record_schema.outputs["schema"]
    statistics = tfx.components.StatisticsGen(examples=examples, schema=schema)
    validator = tfx.components.ExampleValidator(statistics.outputs["statistics"], schema)
    gate = AnomalyGate(anomalies=validator.outputs["anomalies"])

    # The test split is not transformed, so no Trainer can reach it.
    prepare = tfx.components.Transform(
        examples=examples,
        schema=schema,
        preprocessing_fn=f"{transform.__name__}.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=[ADAPT], transform=[SOURCE, ADAPT]),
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
        mask_values=plan.lge_mask_values(),
        checkpoints=run.checkpoints,
        code=trainer.trainer_code(),
    )
    source = _trainer(prepare, settings, [SOURCE], None).with_id("SourceTrainer")
    folds = [
        _trainer(
            prepare,
            settings.model_copy(update={"fold": fold, "folds": config.folds}),
            [ADAPT, SOURCE],
            base_model=source.outputs["model"],
        ).with_id("LgeTrainer" if config.folds == 1 else f"LgeTrainer{fold + 1}")
        for fold in range(config.folds)
    ]
    adapted = list(folds)
    if config.folds > 1:
        adapted.append(
            trainer.Ensemble(
                settings=settings.model_dump_json(),
                transform_graph=prepare.outputs["transform_graph"],
                folds=union([fold.outputs["model"] for fold in folds]),
            )
        )
    model = adapted[-1].outputs["model"]

    latest_blessed = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=tfx.types.standard_artifacts.Model),
        model_blessing=tfx.dsl.Channel(type=tfx.types.standard_artifacts.ModelBlessing),
    ).with_id("LatestBlessedModel")
    latest_blessed.add_upstream_node(adapted[-1])
    evaluator = tfx.components.Evaluator(
        examples=examples,
        example_splits=[TEST],
        model=model,
        baseline_model=latest_blessed.outputs["model"],
        eval_config=eval_config(config.dice_floor),
    )
    packager = Packager(
        code=code_digest("components/packager", "schemas/model_card"),
        model=model,
        evaluation=evaluator.outputs["evaluation"],
    )
    pusher = Pusher(
        model=packager.outputs["packaged"],
        model_blessing=evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem={"base_directory": str(run.serving)}),
    )

    source_evaluator = tfx.components.Evaluator(
        examples=examples,
        example_splits=[TEST],
        model=source.outputs["model"],
        eval_config=eval_config(dice_floor=None),
    ).with_id("SourceEvaluator")
    source_evaluator.add_upstream_node(pusher)
    report = RunReport(
        plan=planned,
        config=config.model_dump_json(exclude={"beam_args"}),
        code=code_digest("analysis/", "reports/", "components/report"),
        model=model,
        evaluation=evaluator.outputs["evaluation"],
        source_evaluation=source_evaluator.outputs["evaluation"],
        source_run=source.outputs["model_run"],
        lge_runs=union([fold.outputs["model_run"] for fold in folds]),
    )

    return tfx.dsl.Pipeline(
        # Run folders that share a MySQL database must not share a baseline.
        pipeline_name=f"{MODEL_NAME}-{digest(str(run.root))}"
        if connection.HasField("mysql")
        else MODEL_NAME,
        pipeline_root=str(run.artifacts),
        components=[
            *(ingest, record_schema, statistics, validator, gate, prepare),
            *(source, *adapted, latest_blessed, evaluator, packager, pusher),
            *(source_evaluator, report),
        ],
        metadata_connection_config=connection,
        beam_pipeline_args=[*_BEAM_ARGS, *config.beam_args],
        enable_cache=True,
    )


def _trainer(
    prepare: tfx.components.Transform,
    settings: trainer.TrainerSettings,
    splits: list[str],
    base_model: tfx.dsl.Channel | None,
) -> tfx.components.Trainer:
    return tfx.components.Trainer(
        examples=prepare.outputs["transformed_examples"],
        transform_graph=prepare.outputs["transform_graph"],
        base_model=base_model,
        run_fn=f"{trainer.__name__}.run_fn",
        train_args=tfx.proto.TrainArgs(splits=splits),
        eval_args=tfx.proto.EvalArgs(splits=splits[:1]),
        custom_config=settings.as_config(),
    )
