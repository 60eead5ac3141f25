import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { createServer } from "node:net";

const HOST = "127.0.0.1";

/**
 * A port that no other test is given until this process ends. It is below the ephemeral range, so
 * that no connection takes it during a restart.
 */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(12_000, 32_000);
    if ((await reserve(port)) && (await canListen(port))) return port;
  }
  throw new Error("No free port on loopback");
}

/**
 * Nothing listens on a port while its server is starting or has been killed. Holding the UDP port
 * of the same number keeps other tests away meanwhile, and leaves the TCP port to that server.
 */
function reserve(port: number): Promise<boolean> {
  const socket = createSocket("udp4").unref();
  return new Promise((resolve) => {
    socket.once("error", () => socket.close(() => resolve(false)));
    socket.bind(port, HOST, () => resolve(true));
  });
}

function canListen(port: number): Promise<boolean> {
  const server = createServer();
  return new Promise((resolve) => {
    server.once("error", () => resolve(false));
    server.listen(port, HOST, () => server.close(() => resolve(true)));
  });
}
