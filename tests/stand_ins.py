"""Loopback servers in place of Cloud Storage, Vertex AI and Kubeflow. Requests are parsed with the real protos."""

import contextlib
import itertools
import json
import random
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import requests
from conftest import COMMAND
from google.cloud import aiplatform_v1 as api
from google.protobuf import json_format
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec
from servers import free_port, serving

BUCKET = "shoe-shop"
PARENT = "projects/shop/locations/asia-northeast1"


class Refusal(Exception):
    pass


class StandIn:
    """`faults` holds (part of a request line, status) pairs, each of which is given once in place of an answer."""

    def __init__(self):
        self.faults, self.requests, self.tokens = [], [], []

    @contextlib.contextmanager
    def listening(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body, line = self.rfile.read(int(self.headers.get("Content-Length", 0))), f"{self.command} {self.path}"
                stand_in.tokens.append(self.headers.get("Authorization"))
                try:
                    for fault in [fault for fault in stand_in.faults if fault[0] in line][:1]:
                        stand_in.faults.remove(fault)
                        raise Refusal(fault[1], "As the test asked.")
                    stand_in.requests.append(f"{self.command} {urlsplit(self.path).path}")
                    status, headers, content = stand_in.reply(self, body)
                except (Refusal, json_format.ParseError) as error:
                    status = error.args[0] if isinstance(error, Refusal) else 400
                    headers, content = {}, json.dumps({"error": {"code": status, "message": str(error)}}).encode()
                self.send_response(status)
                for name, value in (
                    {"Content-Type": "application/json"} | headers | {"Content-Length": len(content)}
                ).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = answer

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()


class Storage(StandIn):
    """The Cloud Storage emulator, behind a relay that can fail."""

    def __init__(self):
        from gcp_storage_emulator.server import create_server

        super().__init__()
        self.port = free_port()
        self.emulator = create_server("127.0.0.1", self.port, in_memory=True, default_bucket=BUCKET)

    def reply(self, request, body):
        relayed = requests.request(
            request.command,
            f"http://127.0.0.1:{self.port}{request.path}",
            data=body,
            headers=dict(request.headers),
            timeout=60,
        )
        return relayed.status_code, {name.title(): value for name, value in relayed.headers.items()}, relayed.content


class Cloud(StandIn):
    """Vertex's and Kubeflow's APIs. Pipelines really run, through cluster.py, and deployed models really serve."""

    def __init__(self, folder, container=()):
        super().__init__()
        self.folder, self.container, self.numbers, self.chance = (
            Path(folder),
            container,
            itertools.count(1),
            random.Random(0),
        )
        self.runs, self.specs, self.schedules, self.models, self.endpoints, self.servers = {}, [], {}, {}, {}, {}
        self.stack = contextlib.ExitStack()

    def reply(self, request, body):
        address = urlsplit(request.path)
        route = address.path.removeprefix(f"/v1/{PARENT}/").removeprefix("/apis/v2beta1/")
        kind, name, verb = re.fullmatch(r"(\w+)(?:/([^:]+))?(?::(\w+))?", route).groups()
        handle = getattr(self, "_".join(filter(None, [request.command.lower(), kind, verb])))
        answer = handle(name, body, dict(parse_qsl(address.query)))
        return 200, {}, (json.dumps(answer) if isinstance(answer, dict) else type(answer).to_json(answer)).encode()

    def checked(self, spec, arguments):
        declared = json_format.ParseDict(spec, PipelineSpec()).root.input_definitions.parameters
        assert {name for name in declared if not declared[name].is_optional} <= set(arguments) <= set(declared)
        self.specs.append(spec)
        return spec, arguments

    def start(self, name, spec, arguments):
        self.folder.mkdir(exist_ok=True)
        paths = [self.folder / f"{name}-{part}.json" for part in ("pipeline", "arguments")]
        for path, content in zip(paths, self.checked(spec, arguments), strict=True):
            path.write_text(json.dumps(content, default=str))
        command = [
            sys.executable,
            Path(__file__).with_name("cluster.py"),
            *paths,
            self.folder / "store",
            *self.container,
        ]
        self.runs[name] = subprocess.Popen(command)
        self.stack.callback(self.runs[name].kill)

    def state(self, name):
        return {None: "RUNNING", 0: "SUCCEEDED"}.get(self.runs[name].poll(), "FAILED")

    @staticmethod
    def pipeline_of(job):
        def whole(value):  # A Struct holds every number as a float.
            return int(float(value)) if float(value).is_integer() else float(value)

        described = json.loads(api.PipelineJob.to_json(job), parse_float=whole)
        return described["pipelineSpec"], described["runtimeConfig"]["parameterValues"]

    def post_pipelineJobs(self, _, body, query):
        assert re.fullmatch("[a-z][-a-z0-9]{0,127}", query["pipelineJobId"])
        self.start(query["pipelineJobId"], *self.pipeline_of(job := api.PipelineJob.from_json(body)))
        return job

    def get_pipelineJobs(self, name, *_):
        return api.PipelineJob(state=f"PIPELINE_STATE_{self.state(name)}")

    def get_schedules(self, _, __, query):
        return api.ListSchedulesResponse(
            schedules=[one for one in self.schedules.values() if f'"{one.display_name}"' in query["filter"]]
        )

    def post_schedules(self, _, body, __):
        (schedule := api.Schedule.from_json(body)).name = f"{PARENT}/schedules/{(number := next(self.numbers))}"
        self.checked(*self.pipeline_of(schedule.create_pipeline_job_request.pipeline_job))
        return self.schedules.setdefault(str(number), schedule)

    def patch_schedules(self, name, body, query):
        assert query["updateMask"] == "cron,createPipelineJobRequest"
        changed, schedule = api.Schedule.from_json(body), self.schedules[name]
        schedule.cron, schedule.create_pipeline_job_request = changed.cron, changed.create_pipeline_job_request
        return schedule

    @staticmethod
    def finished(result):
        typed = {"@type": f"type.googleapis.com/google.cloud.aiplatform.v1.{type(result).__name__}"}
        return {
            "name": f"{PARENT}/operations/1",
            "done": True,
            "response": typed | json.loads(type(result).to_json(result)),
        }

    @staticmethod
    def found(among, name):
        if name not in among:
            raise Refusal(404, name)
        return among[name]

    def get_models(self, name, *_):
        return self.found(self.models, name)

    def post_models_upload(self, _, body, __):
        request = api.UploadModelRequest.from_json(body)
        assert re.fullmatch("[a-z][a-z0-9_-]{0,62}", request.model_id)
        self.models[request.model_id] = request.model
        return self.finished(api.UploadModelResponse(model=f"{PARENT}/models/{request.model_id}"))

    def get_endpoints(self, name, *_):
        return self.found(self.endpoints, name)

    def post_endpoints(self, _, body, query):
        return self.finished(self.endpoints.setdefault(query["endpointId"], api.Endpoint.from_json(body)))

    def split(self, name, split):
        endpoint = self.endpoints[name]
        if split and (sum(split.values()) != 100 or not set(split) <= {model.id for model in endpoint.deployed_models}):
            raise Refusal(400, f"A wrong split: {split}")
        endpoint.traffic_split.clear()
        endpoint.traffic_split.update(split)
        return endpoint

    def patch_endpoints(self, name, body, query):
        assert query["updateMask"] == "trafficSplit"
        return self.split(name, dict(api.Endpoint.from_json(body).traffic_split))

    def post_endpoints_deployModel(self, name, body, _):
        request = api.DeployModelRequest.from_json(body)
        deployed, model = request.deployed_model, self.models[request.deployed_model.model.rpartition("/")[2]]
        assert re.fullmatch("[0-9]{1,10}", deployed.id)
        self.endpoints[name].deployed_models.append(deployed)
        self.split(name, {deployed.id if key == "0" else key: share for key, share in request.traffic_split.items()})
        command = serving(COMMAND, *model.container_spec.args, AIP_STORAGE_URI=model.artifact_uri)
        self.servers[deployed.id] = (
            None if "broken" in model.container_spec.image_uri else self.stack.enter_context(command)
        )
        return self.finished(api.DeployModelResponse(deployed_model=deployed))

    def post_endpoints_undeployModel(self, name, body, _):
        key, endpoint = api.UndeployModelRequest.from_json(body).deployed_model_id, self.endpoints[name]
        if endpoint.traffic_split.get(key):
            raise Refusal(400, "It still has traffic.")
        endpoint.deployed_models = [model for model in endpoint.deployed_models if model.id != key]
        return self.finished(api.UndeployModelResponse())

    def post_endpoints_predict(self, name, body, _):
        request, split = api.PredictRequest.from_json(body), self.endpoints[name].traffic_split
        [key] = self.chance.choices(sorted(split), [split[key] for key in sorted(split)])
        if self.servers[key] is None:
            raise Refusal(500, "The container failed.")
        reply = requests.post(f"{self.servers[key]}/predict", api.PredictRequest.to_json(request), timeout=60)
        return {"predictions": reply.json()["predictions"], "deployedModelId": key}

    def traffic(self, name):
        endpoint = self.endpoints[name]
        return {
            model.display_name.rpartition(" ")[2]: endpoint.traffic_split.get(model.id, 0)
            for model in endpoint.deployed_models
        }

    # Kubeflow

    def get_healthz(self, *_):
        return {"multi_user": False}

    def get_experiments(self, *_):
        return {"experiments": [{"experiment_id": "e1", "display_name": "modelyard"}]}

    def post_runs(self, _, body, __):
        run, name = json.loads(body), f"run-{next(self.numbers)}"
        self.start(name, run["pipeline_spec"], run["runtime_config"]["parameters"])
        return {"run_id": name}

    def get_runs(self, name, *_):
        return {"run_id": name, "state": self.state(name)}

    def get_recurringruns(self, *_):
        return {"recurringRuns": [{"recurring_run_id": name} for name in self.schedules]}

    def post_recurringruns(self, _, body, __):
        self.schedules[name := str(next(self.numbers))] = run = json.loads(body)
        self.checked(run["pipeline_spec"], run["runtime_config"]["parameters"])
        return {"recurring_run_id": name}

    def delete_recurringruns(self, name, *_):
        return self.schedules.pop(name) and {}


@contextlib.contextmanager
def standing_in(folder, patch, container=()):
    """Points the environment at a bucket, Vertex, Kubeflow and an MLflow server, and gives the first two."""
    from servers import mlflow_server

    from modelyard import locations

    storage, cloud = Storage(), Cloud(folder / "cluster", container)
    storage.emulator.start()
    with storage.listening() as bucket_address, cloud.listening() as address, cloud.stack:
        cloud.stack.callback(storage.emulator.stop)
        settings = {"PROJECT": "shop", "REGION": "asia-northeast1", "BUCKET": BUCKET, "IMAGE": "train@sha256:1"}
        settings |= {"SERVING_IMAGE": "serving@sha256:2", "VERTEX_ENDPOINT": address, "KUBEFLOW_HOST": address}
        for name, value in settings.items():
            patch.setenv(f"MODELYARD_{name}", value)
        patch.setenv("STORAGE_EMULATOR_HOST", bucket_address)
        locations._client.cache_clear()
        with mlflow_server(f"sqlite:///{folder}/server.db", folder / "kept") as registry:
            patch.setenv("MLFLOW_TRACKING_URI", registry)
            yield storage, cloud
