"""Gives Schemathesis's requests real runs and tokens, so that they get past 401 and 404."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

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
NEED_AN_ENDED_RUN = {"streamRun", "deleteRun"}

cases = Counter()
background = ThreadPoolExecutor(4)


def send(method, path, token, body=None):
    headers = {"Authorization": f"Bearer {token}"}
    if path.startswith("/_agent"):
        headers |= {"Runwarden-Can": "message, interrupt", "Idempotency-Key": "prompt"}
    return requests.request(method, URL + path, headers=headers, json=body, timeout=60).json()


def new_run(ended):
    body = {"threadId": f"t{cases.total() // 50}", "ifBusy": "parallel", "launch": False}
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
        run = new_run(ended)
        token = run.get(TOKENS.get(operation["tags"][0]), KEY)
        case.path_parameters["id"] = run["runId"]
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
    case.headers = {**(case.headers or {}), "Authorization": f"Bearer {token}"}
    if case.query:
        case.query.pop("token", None)


@schemathesis.hook
def after_call(ctx, case, response):
    with open(os.environ["SEEN_FILE"], "a") as seen:
        print(case.operation.definition.raw["operationId"], response.status_code, file=seen)
