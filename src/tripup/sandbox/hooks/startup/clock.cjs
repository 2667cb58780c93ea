// The virtual clock for Node agents, loaded through NODE_OPTIONS. It speaks the protocol of clock_client.py.
//
// Timers stay Node's own, its internal ones too (socket timeouts, AbortSignal.timeout). After a jump, each is armed
// again with the time that it has left.
"use strict";

const { createHook } = require("node:async_hooks");
const fs = require("node:fs");
const net = require("node:net");
const { performance } = require("node:perf_hooks");

const realNanoseconds = process.hrtime.bigint;
let skipped = 0; // milliseconds

// Replaces Math.random with a generator that gives the same numbers for the same seed.
function seedRandom(seed) {
  let state = Number(BigInt.asUintN(32, BigInt(seed)));
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return (bits ^ (bits >>> 16)) >>> 0;
  };
  Math.random = () => (next() * 2 ** 21 + (next() >>> 11)) / 2 ** 53;
}

// Patches each function that reads the time, so that it adds the time skipped so far.
function patchTime() {
  const realNow = Date.now;
  const now = () => realNow() + Math.floor(skipped);
  Date.now = now;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    construct: (Real, values, target) => Reflect.construct(Real, values.length ? values : [now()], target),
    apply: (Real) => new Real(now()).toString(),
  });
  const sinceStart = performance.now.bind(performance);
  performance.now = () => sinceStart() + skipped;
  const uptime = process.uptime;
  process.uptime = () => uptime() + skipped / 1e3;
  const bigint = () => realNanoseconds() + BigInt(Math.floor(skipped * 1e6));
  process.hrtime = ([seconds, nanoseconds] = [0, 0]) => {
    const elapsed = bigint() - BigInt(seconds) * 1_000_000_000n - BigInt(nanoseconds);
    return [Number(elapsed / 1_000_000_000n), Number(elapsed % 1_000_000_000n)];
  };
  process.hrtime.bigint = bigint;
}

const PROBE_DURATION = 86_400_001; // milliseconds; no other timer is likely to have it
const realSetTimeout = setTimeout;
const realClearTimeout = clearTimeout;

// Returns the event loop's time, and whether this Node keeps its timers as expected: in a ring for each duration.
function probe() {
  const timer = realSetTimeout(() => {}, PROBE_DURATION);
  const found = { now: timer._idleStart, understood: timer._idleNext?.msecs === PROBE_DURATION };
  realClearTimeout(timer);
  return found;
}

// Returns each live timer with the milliseconds that it has left, soonest first.
function timeLeft(timers) {
  const { now } = probe();
  const left = new Map();
  for (const timer of timers) {
    if (timer._destroyed || !timer._idleNext) timers.delete(timer);
    else if (!left.has(timer)) {
      let ring = timer;
      while (ring.msecs === undefined) ring = ring._idleNext;
      for (let member = ring._idlePrev; member !== ring; member = member._idlePrev) {
        left.set(member, member._idleStart + ring.msecs - now);
      }
    }
  }
  return [...left].sort((a, b) => a[1] - b[1]);
}

// Keeps tripup informed of when the next timer is due, and brings the timers forward after each jump.
function followJumps(settings) {
  const clock = fs.openSync(settings.clock, "r");
  const reading = new Float64Array(1);
  const readSkipped = () => {
    fs.readSync(clock, reading, 0, 8, 0);
    return reading[0] * 1e3;
  };
  const thread = fs.readlinkSync("/proc/thread-self").split("/").pop();
  const timers = new Set();
  const channel = net.connect(settings.line).unref();
  let stale = false;
  let probing = false;
  let answer;

  function catchUp(asked = false) {
    stale = false;
    probing = true;
    const jump = readSkipped() - skipped;
    skipped += jump;
    const pending = timeLeft(timers);
    if (jump > 0) {
      for (const [timer, left] of pending) {
        const duration = timer._idleTimeout;
        timer._idleTimeout = Math.max(1, Math.ceil(left - jump));
        timer.refresh();
        timer._idleTimeout = duration; // for its next round, or the agent's own refresh()
      }
    }
    const soonest = pending.length ? pending[0][1] - jump : Infinity;
    // While tripup awaits an answer it does not jump. If a timer is due, answer once it has fired.
    const later = asked && soonest <= 1;
    if (later) {
      realClearTimeout(answer);
      answer = realSetTimeout(catchUp, 1, false).unref();
    }
    probing = false;
    if (later) return;
    channel.write(`loop ${thread} ${(Number(realNanoseconds()) / 1e6 + skipped + soonest) / 1e3}\n`);
  }

  // Only a new timer can bring the next moment closer. If it moves away, tripup jumps short and asks again.
  createHook({
    init(id, type, trigger, timer) {
      if (type !== "Timeout" || probing) return;
      timers.add(timer);
      if (!stale) setImmediate(catchUp);
      stale = true;
    },
  }).enable();
  skipped = readSkipped();
  if (channel._handle?.fd >= 0) channel.write(`inside ${fs.fstatSync(channel._handle.fd).ino}\n`);
  channel.on("connect", catchUp).on("data", () => catchUp(true)).on("error", () => {});

  // While a command runs synchronously no timer can fire, and its own timeout is kept where no jump reaches it.
  const commands = require("node:child_process");
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    const real = commands[name];
    commands[name] = function (...values) {
      const isTimed = values.some((value) => value?.timeout > 0);
      channel.write(isTimed ? `alarm ${process.pid} inf\n` : `blocked ${thread} inf\n`);
      try {
        return real.apply(this, values);
      } finally {
        channel.write(`alarm ${process.pid} 0\n`);
        catchUp();
      }
    };
  }
  require("node:module").syncBuiltinESMExports();
}

const settings = JSON.parse(process.env.TRIPUP_HOOK ?? "{}");
// Left in the environment, since npm and tsx are Node programs that start the agent in turn.
if (process.env.TRIPUP_RANDOM_SEED) seedRandom(process.env.TRIPUP_RANDOM_SEED);
if (settings.clock && fs.existsSync(settings.clock) && probe().understood) {
  followJumps(settings);
  patchTime();
}
