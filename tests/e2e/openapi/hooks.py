"""Gives Schemathesis's requests real runs and tokens, so that they get past 401 and 404."""

import hashlib
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import requests
import schemathesis

URL = os.environ["RUNWARDEN_URL"]
KEY = os.environ["RUNWARDEN_API_KEY"]
TOOLS = [
    {"name": "echo"},
    {"name": "ask", "via": "app"},
    {"name": "publish", "approval": True},
]
PERMISSION = {"type": "permission", "name": "Bash"}
TOKENS = {"agent": "agentToken", "bridge": "bridgeToken", "viewer": "viewerToken"}
# A stream ends, and a run can be deleted, only once its agent has gone.
NEED_AN_ENDED_RUN = {"streamRun", "streamAgUi", "deleteRun"}
CONTENT = b"The bytes of a file"
FINISH = {"sha256": hashlib.sha256(CONTENT).hexdigest()}
ARTIFACT = {"type": "artifact", "name": "out/r\u00e9sum\u00e9 1.txt", "contentType": "text/plain"}
CHECKPOINT = {"type": "checkpoint"}
CLAIM = {"Runwarden-Instance": "first", "Runwarden-Can": "secrets"}

cases = Counter()
background = ThreadPoolExecutor(4)


def send(method, path, token, body=None):
    headers = {"Authorization": f"Bearer {token}"}
    if path.startswith("/_agent"):
        headers |= {"Runwarden-Can": "message, interrupt", "Idempotency-Key": "prompt"}
    return requests.request(method, URL + path, headers=headers, json=body, timeout=60).json()


def new_run(ended, own_thread):
    thread = f"own{cases.total()}" if own_thread else f"t{cases.total() // 50}"
    body = {"threadId": thread, "ifBusy": "parallel", "launch": False, "owner": "acme"}
    body["messages"] = [{"role": "user", "content": "Hello"}]
    run = send("POST", "/runs", KEY, body | {"tools": TOOLS, "timeouts": {"answer": "2s"}})
    agent = f"/_agent/{run['runId']}"
    event = {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "Bash"}
    send("POST", f"{agent}/events", run["agentToken"], event)
    if ended:
        send("POST", f"{agent}/exit", run["agentToken"], {"signal": "SIGKILL"})
    return run


def waiting_call(run, tool):
    route = f"/tool-exec/{run['runId']}"
    background.submit(send, "POST", route, run["bridgeToken"], {"name": tool})
    for _ in range(600):
        if calls := send("GET", f"/runs/{run['runId']}/calls", KEY)["calls"]:
            return calls[0]["callId"]
        time.sleep(0.01)
    raise TimeoutError(f"no call of {tool} was stored")


def upload(run, file, until):
    """Takes an upload as far as "started", "sent" or "finished", and gives its id."""
    token = run["agentToken"]
    uploads = f"/_agent/{run['runId']}/uploads"
    upload_id = send("POST", uploads, token, file | {"size": len(CONTENT)})["uploadId"]
    if until != "started":
        headers = {"Authorization": f"Bearer {token}"}
        part = f"{URL}{uploads}/{upload_id}/1"
        requests.put(part, headers=headers, data=CONTENT, timeout=60).raise_for_status()
    if until == "finished":
        send("POST", f"{uploads}/{upload_id}", token, FINISH)
    return upload_id


def prepare_files(case, name, run, is_valid):
    """With `is_valid`, it also replaces the input that Schemathesis could hardly guess."""
    path = case.path_parameters
    if name in ("listArtifacts", "getArtifact"):
        upload(run, ARTIFACT, "finished")
    if name == "getArtifact" and is_valid:
        path["name"] = quote(ARTIFACT["name"], safe="")
    if name in ("listCheckpoints", "getCheckpoint"):
        checkpoint_id = upload(run, CHECKPOINT, "finished")
        if name == "getCheckpoint" and is_valid:
            path["checkpointId"] = checkpoint_id
    if name == "startUpload" and is_valid and isinstance(case.body, dict):
        case.body = ARTIFACT | {"size": case.body.get("size")}
    if name == "uploadPart":
        path["uploadId"] = upload(run, ARTIFACT, "started")
        if is_valid:
            path["part"] = 1
            case.body = CONTENT
    if name == "finishUpload":
        path["uploadId"] = upload(run, ARTIFACT, "sent")
        if is_valid:
            case.body = FINISH


def claimed_run_with_secrets():
    run = send("POST", "/runs", KEY, {"launch": False, "secrets": {"NAME": "a secret value"}})
    headers = CLAIM | {"Authorization": f"Bearer {run['agentToken']}"}
    heartbeat = f"{URL}/_agent/{run['runId']}/heartbeat"
    requests.post(heartbeat, headers=headers, timeout=60).raise_for_status()
    return run


@schemathesis.hook
def before_call(ctx, case, kwargs):
    operation = case.operation.definition.raw
    name = operation["operationId"]
    cases[name] += 1
    turn = cases[name]
    # Every tenth request keeps the id and the credentials that Schemathesis made up.
    if turn % 10 == 0:
        return
    token = KEY
    if "{id}" in case.path:
        ended = name in NEED_AN_ENDED_RUN or (turn % 4 == 0 and name != "answerCall")
        if name == "getSecrets" and turn % 2:
            run = claimed_run_with_secrets()
            case.headers = {**(case.headers or {}), **CLAIM}
        else:
            # A thread's first checkpoint is the only one that needs no parent.
            run = new_run(ended, own_thread="Checkpoint" in name)
        token = run.get(TOKENS.get(operation["tags"][0]), KEY)
        case.path_parameters["id"] = run["runId"]
        prepare_files(case, name, run, is_valid=turn % 3 != 0)
        if name == "answerCall":
            case.path_parameters["callId"] = waiting_call(run, ["ask", "publish"][turn % 2])
        if name == "withdrawCall":
            asked = send("POST", f"/_agent/{run['runId']}/calls", token, PERMISSION)
            case.path_parameters["callId"] = asked.get("call", {}).get("callId", "none")
        if name in ("listMessages", "readInbox", "listEvents"):
            send("POST", f"/runs/{run['runId']}/messages", KEY, {"content": "Hello"})
        if name in ("listCalls", "listEvents"):
            send("POST", f"/tool-exec/{run['runId']}", run["bridgeToken"], {"name": "echo"})
        if name == "execTool" and turn % 2 and isinstance(case.body, dict):
            case.body["name"] = "echo"
    if name == "listThreadMessages" and turn % 2:
        case.path_parameters["threadId"] = new_run(ended=True, own_thread=False)["threadId"]
        case.query = {}
    # Schemathesis could hardly guess an event's id.
    if name in ("runAgUi", "streamAgUi") and turn % 3 != 0:
        (case.headers or {}).pop("Last-Event-ID", None)
        (case.query or {}).pop("lastEventId", None)
    case.headers = {**(case.headers or {}), "Authorization": f"Bearer {token}"}
    if case.query:
        case.query.pop("token", None)


@schemathesis.hook
def after_call(ctx, case, response):
    with open(os.environ["SEEN_FILE"], "a") as seen:
        print(case.operation.definition.raw["operationId"], response.status_code, file=seen)
