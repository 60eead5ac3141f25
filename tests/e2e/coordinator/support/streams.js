import { text } from "node:stream/consumers";
import WebSocket from "ws";
import { parse } from "../../support/api.ts";
import { until } from "../../support/index.ts";

/** Collects a WebSocket's frames. A refused upgrade gives `{status, text, body}` instead. */
export function openSocket(worker, path, { protocol, token, headers } = {}) {
  const socket = new WebSocket(worker.url.replace("http", "ws") + path, protocol, {
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
    // After its close frame, workerd holds the connection of a client that never spoke for 10 s.
    closeTimeout: 500,
  });
  const peer = collector({ socket, status: 101 });
  socket.on("message", (data) => peer.add(String(data)));
  socket.on("close", (code) => {
    peer.end = code;
  });
  return new Promise((resolve, reject) => {
    socket.on("error", reject);
    socket.on("open", () => resolve(peer));
    socket.on("unexpected-response", async (_, response) => {
      const body = await text(response);
      resolve({ status: response.statusCode, text: body, body: parse(body) });
    });
  });
}

/** Collects a response's server-sent events. */
export function readSse(response) {
  const peer = collector({ status: response.status, response, ids: [], comments: 0 });
  const read = async () => {
    let rest = "";
    for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
      const blocks = (rest + piece).split("\n\n");
      rest = blocks.pop();
      for (const lines of blocks.map((block) => block.split("\n"))) {
        const field = (name) =>
          lines.filter((l) => l.startsWith(`${name}:`)).map((l) => l.slice(name.length + 1).trim());
        peer.comments += field("").length;
        if (field("data").join("") === "") continue;
        peer.ids.push(field("id")[0]);
        peer.add(field("data").join("\n"));
      }
    }
    return "ended";
  };
  read()
    .catch(() => "broken")
    .then((end) => {
      peer.end = end;
    });
  return peer;
}

function collector(fields) {
  return {
    ...fields,
    texts: [],
    frames: [],
    add(frame) {
      this.texts.push(frame);
      this.frames.push(parse(frame) ?? frame);
    },
    seqs() {
      return this.frames.flatMap((frame) => frame.seq ?? []);
    },
    frame(matches) {
      const describe = () => `a frame ${matches}; the last was ${this.texts.at(-1)?.slice(0, 300)}`;
      return until(() => this.frames.find(matches), { describe });
    },
    /** The close code, or for SSE "ended" or "broken". */
    ended() {
      return until(() => this.end);
    },
  };
}

export const socketTail = (run, query = "") =>
  openSocket(run.api, `${run.path}/stream?${query}`, { token: run.viewerToken });

export const sseTail = async (run, query = "", options = {}) =>
  readSse(
    await run.api.open("GET", `${run.path}/stream?${query}`, {
      token: run.viewerToken,
      ...options,
    }),
  );

/** The agent's link. `ask` sends a frame and waits for its own reply. */
export async function openLink(run, options) {
  const link = await openSocket(run.api, `/_agent/${run.runId}/link`, {
    protocol: "runwarden.v1",
    token: run.agentToken,
    ...options,
  });
  let asked = 0;
  link.ask = (head, rest) => {
    const index = asked++;
    const line = typeof head === "string" ? head : JSON.stringify(head);
    link.socket.send(rest === undefined ? line : `${line}\n${rest}`);
    return until(() => link.frames.filter(({ type }) => type === "ack" || type === "error")[index]);
  };
  return link;
}
