// Records the files that a Node agent changes, and what its libraries log, in the form of audit_log.py.
"use strict";

const children = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { format } = require("node:util");

const MOST_LOGGED = 2000; // records
const LONGEST_COMMAND = 2000; // characters
const LONGEST_NAME = 256; // characters
const settings = JSON.parse(process.env.TRIPUP_HOOK ?? "{}");
const ignored = ["/dev", "/proc", settings.scratch, settings.private].map((folder) => `${folder}/`);
// Functions that change files, with the argument indexes of their paths.
const CHANGES = { writeFile: [0], appendFile: [0], truncate: [0], unlink: [0], rm: [0], rename: [0, 1], copyFile: [1] };
const { O_WRONLY, O_RDWR } = fs.constants;
const seen = new Set();
let logged = 0;

// Appends one entry to the audit log.
function write(...entry) {
  try {
    fs.appendFileSync(settings.notes, `${JSON.stringify([process.pid, ...entry])}\n`);
  } catch {} // an error here would become the agent's
}

// Wraps a function so that `look` is given the arguments of each call, before it is made.
function watch(owner, name, look) {
  const real = owner[name];
  owner[name] = function (...values) {
    try {
      look(...values);
    } catch {}
    return real.apply(this, values);
  };
}

// Records a file that is being changed (kind "file"), or one that a command names (kind "named"), with its stamp.
function recordFile(kind, file, folder = ".") {
  if (typeof file === "number" || file?.fd !== undefined) return;
  const name = path.resolve(String(folder), file instanceof URL ? fileURLToPath(file) : String(file));
  if (seen.has(kind + name) || name.includes("/.npm/") || ignored.some((start) => name.startsWith(start))) return;
  seen.add(kind + name);
  const found = fs.statSync(name, { bigint: true, throwIfNoEntry: false });
  if (found?.isDirectory()) return;
  if (kind === "named") {
    const stamp = found ? `${found.size}:${found.mtimeNs}` : "";
    write(kind, name, stamp);
  } else {
    write(kind, name);
  }
}

function recordCommand(words, folder) {
  const parts = words.join(" ").slice(0, LONGEST_COMMAND).split(/[\s<>|&;=()'"]+/);
  for (const word of new Set([...words, ...parts])) {
    if (word.length < LONGEST_NAME) recordFile("named", word, folder);
  }
}

function watchFiles() {
  for (const [owner, ending] of [[fs, ""], [fs, "Sync"], [fs.promises, ""]]) {
    for (const [name, places] of Object.entries(CHANGES)) {
      watch(owner, name + ending, (...values) => places.forEach((place) => recordFile("file", values[place])));
    }
    watch(owner, `open${ending}`, (file, flags) => {
      const writes = typeof flags === "string" ? /[wa+]/.test(flags) : flags & (O_WRONLY | O_RDWR);
      if (writes) recordFile("file", file);
    });
  }
  watch(children.ChildProcess.prototype, "spawn", (options) => recordCommand(options.args, options.cwd ?? "."));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    watch(children, name, (command, ...rest) => {
      const words = Array.isArray(rest[0]) ? rest.shift() : [];
      recordCommand([command, ...words], rest[0]?.cwd);
    });
  }
}

// Returns whether a library, and not the agent, logged the line that has this stack.
// A logging package prints for the agent, so a line is a library's only if no code of the agent's is on the stack.
function isLibraryRecord(stack) {
  const files = String(stack).split("\n").slice(3).filter((frame) => frame.includes("/") && !frame.includes("node:"));
  const inLibrary = (frame) => frame.includes("/node_modules/");
  const called = files.filter((frame, index) => index === 0 || !frame.includes("at async "));
  return called.length > 0 && called.every(inLibrary) && !inLibrary(fs.realpathSync(process.argv[1] ?? "."));
}

function recordLogged(...values) {
  if (logged < MOST_LOGGED && isLibraryRecord(new Error().stack)) write("logged", ++logged, format(...values));
}

// Records each file of the agent's own as it is compiled. Only the inspector sees both CommonJS and ES modules.
function watchCode() {
  const session = new (require("node:inspector").Session)();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params: { url } }) => {
    if (url.includes("/node_modules/")) return;
    if (url.startsWith("file:///")) write("code", fileURLToPath(url));
    else if (url.startsWith("/")) write("code", url);
  });
  session.post("Debugger.enable");
  session.post("Debugger.setSkipAllPauses", { skip: true }); // or a `debugger` statement would stop the agent
}

if (settings.notes) {
  if (settings.code && process.features.inspector) watchCode();
  watchFiles();
  for (const name of ["error", "warn"]) watch(console, name, recordLogged);
}

module.exports = { settings, watch, write };
