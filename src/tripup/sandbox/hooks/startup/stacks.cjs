// Takes the stack of a Node agent's running code, in its source files, and in the form of stacks.py.
"use strict";

const { createHook, executionAsyncResource } = require("node:async_hooks");
const fs = require("node:fs");
const { SourceMap } = require("node:module");
const { fileURLToPath, pathToFileURL } = require("node:url");

const MOST_FRAMES = 80; // fetch alone has 30
const MOST_FRAMES_OF_A_START = 24;
const MOST_STARTS = 100_000; // stacks taken by `followStarts`, which bounds its cost
const FRAME = /^\s+at (?:async )?(?:(.*?) \()?((?:file:\/\/)?\/.*?):(\d+):(\d+)\)?$/;
const starters = new WeakMap(); // the stack at which the user's code started each promise, timer or request
const sourceMaps = new Map(); // by file

function isUsers(file) {
  return /^(file:|\/)/.test(file ?? "") && !file.includes("/node_modules/") && !file.includes(__dirname);
}

// Returns the source map that a compiled file names, with the URL that its sources are relative to.
function readSourceMap(file) {
  try {
    const [, address] = /\/\/# sourceMappingURL=(\S+)\s*$/.exec(fs.readFileSync(file, "utf8"));
    const isInline = address.startsWith("data:");
    const base = new URL(isInline ? "" : address, pathToFileURL(file));
    const payload = JSON.parse(isInline ? Buffer.from(address.split(",")[1], "base64") : fs.readFileSync(base));
    const root = payload.sourceRoot ? payload.sourceRoot.replace(/\/?$/, "/") : "";
    return { map: new SourceMap(payload), base: new URL(root, base) };
  } catch {
    return null; // it names none, or none that can be read
  }
}

// Returns the file and line that a place in a compiled file came from.
// A loader such as tsx, or --enable-source-maps, has already done this for the text of a stack.
function inSource(file, line, column) {
  if (!sourceMaps.has(file)) sourceMaps.set(file, isUsers(file) ? readSourceMap(file) : null);
  const found = sourceMaps.get(file);
  const entry = found?.map.findEntry(line - 1, column - 1);
  if (!entry?.originalSource) return [file, line];
  const source = new URL(entry.originalSource, found.base);
  return source.protocol === "file:" ? [fileURLToPath(source), entry.originalLine + 1] : [file, line];
}

// Returns the frames in the text of a stack, without Node's and tripup's.
function parse(text) {
  const frames = [];
  for (const row of String(text).split("\n")) {
    const [, name = "", place, line, column] = FRAME.exec(row) ?? [];
    const file = place?.startsWith("file:") ? fileURLToPath(place) : place;
    if (file && !file.startsWith(__dirname)) {
      frames.push([...inSource(file, Number(line), Number(column)), name.replace(/ \[as .*/, "").split(".").pop()]);
    }
  }
  return frames;
}

// Returns the present stack as the agent would see it, or as `prepare` makes it.
function capture(limit, prepare = Error.prepareStackTrace) {
  const { stackTraceLimit, prepareStackTrace } = Error;
  try {
    Object.assign(Error, { stackTraceLimit: limit, prepareStackTrace: prepare });
    return new Error().stack;
  } finally {
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  }
}

// Returns the stack of the calling code, and after it that of whatever started the present callback.
function current() {
  return [...parse(capture(MOST_FRAMES)), ...parse(starters.get(executionAsyncResource()) ?? "")];
}

// Starts to remember where the user's code starts asynchronous work. V8 follows only a chain of awaits, which a
// stream or a timer breaks. This takes a stack for every promise, so it is for a run's baseline alone.
function followStarts() {
  const hasUsersFrame = (error, sites) => sites.some((site) => !site.isAsync() && isUsers(site.getFileName()));
  let taken = 0;
  createHook({
    init(id, type, trigger, resource) {
      try {
        const isStart = taken++ < MOST_STARTS && capture(MOST_FRAMES_OF_A_START, hasUsersFrame) === true;
        const stack = isStart ? capture(MOST_FRAMES_OF_A_START) : starters.get(executionAsyncResource());
        if (stack) starters.set(resource, stack);
      } catch {} // an error here would end the agent
    },
  }).enable();
}

module.exports = { current, followStarts, parse };
