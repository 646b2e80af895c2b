"""Runs the pipeline one node at a time, which is how both runners work."""

import copy

from tfx.dsl.compiler import compiler, constants
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import runtime_parameter_utils
from tfx.proto.orchestration import pipeline_pb2


def compile_run(pipeline: Pipeline, run_id: str) -> pipeline_pb2.Pipeline:
    """Nodes find each other's outputs in ML Metadata by the run's id, even across processes."""
    compiled = compiler.Compiler().compile(pipeline)
    values = {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    runtime_parameter_utils.substitute_runtime_parameter(compiled, values)
    return compiled


def node_ids(compiled: pipeline_pb2.Pipeline) -> list[str]:
    """In an order that runs every node after those it depends on."""
    return [node.pipeline_node.node_info.id for node in compiled.nodes]


def run_node(compiled: pipeline_pb2.Pipeline, node_id: str) -> None:
    only = copy.deepcopy(compiled)
    for node in only.nodes:
        if node.pipeline_node.node_info.id != node_id:
            node.pipeline_node.execution_options.skip.SetInParent()
    LocalDagRunner().run_with_ir(only)
