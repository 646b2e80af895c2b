"""What Kubeflow Pipelines' driver and launcher do for a task, from the compiled spec alone."""

import json

JOB_ID = "4b1e0c5e-0000-4000-8000-000000000001"


def in_order(spec):
    """The tasks by their display names. Only one may be ready at a time."""
    waiting, done, ordered = dict(spec["root"]["dag"]["tasks"]), set(), {}
    while waiting:
        [ready] = [k for k, task in waiting.items() if set(task.get("dependentTasks", ())) <= done]
        task = waiting.pop(ready)
        done.add(ready)
        ordered[task["taskInfo"]["name"]] = task
    return ordered


def container_of(spec, task):
    label = spec["components"][task["componentRef"]["name"]]["executorLabel"]
    return spec["deploymentSpec"]["executors"][label]["container"]


def inputs_of(spec, task, arguments, job_id=JOB_ID):
    defaults, values = spec["root"]["inputDefinitions"]["parameters"], {}
    for name, source in task["inputs"]["parameters"].items():
        if parameter := source.get("componentInputParameter"):
            values[name] = arguments.get(parameter, defaults[parameter]["defaultValue"])
        else:
            constant = source["runtimeValue"]["constant"]
            values[name] = job_id if constant == "{{$.pipeline_job_uuid}}" else constant
    return values


def command_of(spec, task, arguments, folder):
    """The container's command line, with the task's outputs going to `folder`."""
    outputs = spec["components"][task["componentRef"]["name"]].get("outputDefinitions", {})
    executor_input = {
        "inputs": {"parameterValues": inputs_of(spec, task, arguments)},
        "outputs": {
            "outputFile": str(folder / "output.json"),
            "parameters": {
                name: {"outputFile": str(folder / name)} for name in outputs.get("parameters", ())
            },
            "artifacts": {
                name: {"artifacts": [{"uri": str(folder / name), "type": one["artifactType"]}]}
                for name, one in outputs.get("artifacts", {}).items()
            },
        },
    }
    container = container_of(spec, task)
    words = [json.dumps(executor_input) if w == "{{$}}" else w for w in container["args"]]
    return container["command"] + words
