// A host for the ask/tell role: sections 1 to 3 of bridge/PROTOCOL.md.

import { spawn } from "node:child_process";
import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { decode, encode } from "@msgpack/msgpack";
import { Dealer } from "zeromq";

const VERSION = 1;
const HELLO_MILLISECONDS = 30_000;

/** Call `use` with a function that sends one request and gives its result. */
export async function withCore(use) {
  const child = process.env.KTUNE_BRIDGE
    ? null
    : spawn("ktune-bridge", ["--child"], { detached: true, stdio: ["pipe", "pipe", "inherit"] });
  const socket = new Dealer({ linger: 0, receiveTimeout: HELLO_MILLISECONDS });
  try {
    const path = child ? await firstLine(child) : process.env.KTUNE_BRIDGE;
    const { address, key } = readConnectionFile(path);
    socket.events.on("disconnect", () => socket.close()); // Or a reply would be awaited for ever.
    socket.connect(address);
    const request = requester(socket, key);
    const nonce = randomBytes(16).toString("hex");
    const hello = await request("hello", { versions: [VERSION], nonce });
    if (hello.nonce !== nonce) throw new Error("The core answered another host's hello.");
    socket.receiveTimeout = -1;
    const result = await use(request);
    await request("bye", {});
    return result;
  } finally {
    socket.close();
    child?.stdin.end();
  }
}

async function firstLine(child) {
  await once(child, "spawn");
  for await (const line of createInterface(child.stdout)) return line;
  throw new Error("ktune-bridge ended before it listened.");
}

function readConnectionFile(path) {
  const lines = readFileSync(path, "utf8").matchAll(/^(\w+) = (.*)$/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name, JSON.parse(value)]));
}

function sign(key, frames) {
  const hmac = createHmac("sha256", key);
  for (const frame of frames) {
    const length = Buffer.alloc(8);
    length.writeBigUInt64BE(BigInt(frame.length));
    hmac.update(length).update(frame);
  }
  return hmac.digest();
}

function requester(socket, key) {
  let session = "";
  let sent = 0;
  let seen = 0;

  async function receive() {
    for (;;) {
      const [signature, ...frames] = await socket.receive().catch((cause) => {
        throw new Error("The core does not answer.", { cause });
      });
      if (signature.length !== 32 || !timingSafeEqual(signature, sign(key, frames))) continue;
      const header = decode(frames[0]);
      if (header.from !== "core" || header.id <= seen || (session && header.session !== session)) continue;
      seen = header.id;
      return [header, decode(frames[1])];
    }
  }

  return async (type, content) => {
    const id = ++sent;
    const frames = [encode({ version: VERSION, type, id, session }), encode(content)];
    await socket.send([sign(key, frames), ...frames]);
    for (;;) {
      const [header, reply] = await receive();
      if (header.reply_to === id) {
        if (header.type === "error") throw new Error(reply.message);
        session = header.session;
        return reply;
      }
      if (header.type === "warning") console.warn(reply.text);
      if (header.type === "output") (reply.stream === "stdout" ? process.stdout : process.stderr).write(reply.text);
    }
  };
}
