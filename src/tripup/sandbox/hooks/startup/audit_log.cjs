// Notes the files that a Node agent changes, and what its libraries log, in the form of audit_log.py.
"use strict";

const children = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { format } = require("node:util");

const MOST_LOGGED = 2000;
const settings = JSON.parse(process.env.TRIPUP_HOOK ?? "{}");
const ignored = ["/dev", "/proc", settings.scratch, settings.private].map((folder) => `${folder}/`);
// Functions that change files, with the places of their paths.
const CHANGES = { writeFile: [0], appendFile: [0], truncate: [0], unlink: [0], rm: [0], rename: [0, 1], copyFile: [1] };
const { O_WRONLY, O_RDWR } = fs.constants;
const seen = new Set();
let logged = 0;

function write(...note) {
  try {
    fs.appendFileSync(settings.notes, `${JSON.stringify([process.pid, ...note])}\n`);
  } catch {} // an error here would become the agent's
}

// `look` is given the arguments of each call, before it is made.
function watch(owner, name, look) {
  const real = owner[name];
  owner[name] = function (...values) {
    try {
      look(...values);
    } catch {}
    return real.apply(this, values);
  };
}

function noteFile(kind, file, folder = ".") {
  if (typeof file === "number" || file?.fd !== undefined) return;
  const name = path.resolve(String(folder), file instanceof URL ? fileURLToPath(file) : String(file));
  if (seen.has(kind + name) || name.includes("/.npm/") || ignored.some((start) => name.startsWith(start))) return;
  seen.add(kind + name);
  const found = fs.statSync(name, { bigint: true, throwIfNoEntry: false });
  if (!found?.isDirectory()) write(kind, name, ...(kind === "named" ? [found ? `${found.size}:${found.mtimeNs}` : ""] : []));
}

function noteCommand(words, folder) {
  const parts = words.join(" ").slice(0, 2000).split(/[\s<>|&;=()'"]+/);
  for (const word of new Set([...words, ...parts])) if (word.length < 256) noteFile("named", word, folder);
}

function watchFiles() {
  for (const [owner, ending] of [[fs, ""], [fs, "Sync"], [fs.promises, ""]]) {
    for (const [name, places] of Object.entries(CHANGES)) {
      watch(owner, name + ending, (...values) => places.forEach((place) => noteFile("file", values[place])));
    }
    watch(owner, `open${ending}`, (file, flags) => {
      if (typeof flags === "string" ? /[wa+]/.test(flags) : flags & (O_WRONLY | O_RDWR)) noteFile("file", file);
    });
  }
  watch(children.ChildProcess.prototype, "spawn", (options) => noteCommand(options.args, options.cwd ?? "."));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    watch(children, name, (command, ...rest) => {
      const words = Array.isArray(rest[0]) ? rest.shift() : [];
      noteCommand([command, ...words], rest[0]?.cwd);
    });
  }
}

// A logging package prints for the agent, so a line is a library's only if no code of the agent's is on the stack.
function isLibrarys(stack) {
  const files = String(stack).split("\n").slice(3).filter((frame) => frame.includes("/") && !frame.includes("node:"));
  const inLibrary = (frame) => frame.includes("/node_modules/");
  const called = files.filter((frame, index) => index === 0 || !frame.includes("at async "));
  return called.length > 0 && called.every(inLibrary) && !inLibrary(fs.realpathSync(process.argv[1] ?? "."));
}

function noteLogged(...values) {
  if (logged < MOST_LOGGED && isLibrarys(new Error().stack)) write("logged", ++logged, format(...values));
}

if (settings.notes) {
  watchFiles();
  for (const name of ["error", "warn"]) watch(console, name, noteLogged);
}

module.exports = { settings, write };
