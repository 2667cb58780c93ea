// Records the stack that makes each call of a Node agent's, and that of an error which ends it, as call_sites.py does.
"use strict";

const children = require("node:child_process");
const { subscribe } = require("node:diagnostics_channel");
const http = require("node:http");
const { threadId } = require("node:worker_threads");
const { settings, watch, write } = require("./audit_log.cjs");
const stacks = require("./stacks.cjs");

const LONGEST_LABEL = 2000; // characters
const names = new Map(); // of the stacks that have been written

// Returns the name by which entries refer to a stack, and writes the stack if it is new.
function nameOf(stack) {
  const text = JSON.stringify(stack);
  if (!names.has(text)) {
    names.set(text, `${process.pid}.${threadId}.${names.size}`);
    write("stack", names.get(text), stack);
  }
  return names.get(text);
}

function note(label, size = null) {
  try {
    write("call", label.slice(0, LONGEST_LABEL), size, nameOf(stacks.current()));
  } catch {} // an error here would become the agent's
}

function noteRequest({ method, path, contentLength }) {
  note(`${method} ${String(path).split("?")[0]}`, contentLength);
}

// Records a line for a child's standard input, if it is a request to an MCP server.
function noteMcpRequest(line) {
  if (typeof line !== "string" || !line.includes('"jsonrpc"')) return;
  const { method, params } = JSON.parse(line);
  if (method) note(method === "tools/call" ? `tool ${params.name}` : `mcp ${method}`);
}

function watchCommands() {
  const { spawn } = children.ChildProcess.prototype;
  children.ChildProcess.prototype.spawn = function (options) {
    note(`command ${options?.args?.join(" ")}`);
    const result = spawn.call(this, options);
    if (this.stdin) watch(this.stdin, "write", noteMcpRequest);
    return result;
  };
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    watch(children, name, (command, words) => note(["command", command, ...(Array.isArray(words) ? words : [])].join(" ")));
  }
}

function noteCrash(error) {
  try {
    write("crash", String(error.name), nameOf(stacks.parse(error.stack)));
  } catch {} // anything can be thrown
}

if (settings.notes) {
  if (settings.code) stacks.followStarts();
  subscribe("undici:request:create", ({ request }) => noteRequest(request));
  watch(http.Agent.prototype, "addRequest", noteRequest);
  watchCommands();
  process.on("uncaughtExceptionMonitor", noteCrash);
}
