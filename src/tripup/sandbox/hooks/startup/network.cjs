// Leads a Node agent's HTTP through the run's proxy, whether or not its client reads proxy variables.
//
// A socket that fetch, undici, http or https opens is connected to the proxy instead, and asks for a tunnel before the
// client sends its first byte. The client's own code, TLS checks and errors are untouched. Any other connection, such
// as a database's, goes where it meant to, and is recorded as audit_log.py would record it.
"use strict";

const { subscribe } = require("node:diagnostics_channel");
const fs = require("node:fs");
const http = require("node:http");
const net = require("node:net");
const { settings, write } = require("./audit_log.cjs");

const LOOPBACK = ["127.0.0.1", "localhost", "::1", "::ffff:127.0.0.1"];
const recorded = new Set();

function recordConnection(place) {
  if (!recorded.has(place)) write("connection", place);
  recorded.add(place);
}

// Fails a connection as the system would, for a run that must not write and has no sandbox to stop it. See refusing.py.
function refuse(socket) {
  const error = new Error("tripup cannot contain this connection, and refused it");
  socket.connecting = true; // so that what the agent writes meanwhile waits, and raises no error of its own
  process.nextTick(() => socket.destroy(Object.assign(error, { code: "ECONNREFUSED", syscall: "connect" })));
  return socket;
}

// Returns the servers that the agent has started, as a list that grows with them.
function watchServers() {
  const servers = [];
  const { listen } = net.Server.prototype;
  net.Server.prototype.listen = function (...values) {
    servers.push(this);
    return listen.apply(this, values);
  };
  return servers;
}

// Asks the proxy for a tunnel, on a socket that has just connected to it.
// It blocks, so that neither the client nor its TLS layer sees the exchange. The proxy answers at once.
function askForTunnel(socket, place, proxy) {
  const handle = socket._handle._parent ?? socket._handle;
  const login = Buffer.from(`${proxy.username}:${proxy.password}`).toString("base64");
  const buffer = Buffer.alloc(512);
  let reply = "";
  handle.setBlocking(true);
  try {
    fs.writeSync(handle.fd, `CONNECT ${place} HTTP/1.1\r\nHost: ${place}\r\nProxy-Authorization: Basic ${login}\r\n\r\n`);
    for (let size = 1; size && !reply.includes("\r\n\r\n"); reply += buffer.toString("latin1", 0, size)) {
      size = fs.readSync(handle.fd, buffer);
    }
  } finally {
    handle.setBlocking(false);
  }
  if (!reply.startsWith("HTTP/1.1 200")) throw new Error(`tripup's proxy did not open a connection to ${place}`);
}

// Calls back just before a client opens a socket for HTTP. Every copy of undici, fetch's included, says so itself.
function beforeHttpSockets(expect) {
  subscribe("undici:client:beforeConnect", () => {
    expect(true);
    queueMicrotask(() => expect(false));
  });
  const { createSocket } = http.Agent.prototype;
  http.Agent.prototype.createSocket = function (...values) {
    expect(true);
    try {
      return createSocket.apply(this, values);
    } finally {
      expect(false);
    }
  };
}

// Patches `connect` so that sockets for HTTP go to the proxy, and any other is recorded.
function reroute(proxy) {
  const ownPorts = [Number(proxy.port), ...settings.ports];
  const neverProxied = (process.env.NO_PROXY ?? "").split(",");
  const { connect } = net.Socket.prototype;
  const refuses = "TRIPUP_REFUSE_CONNECTIONS" in process.env;
  const servers = refuses ? watchServers() : [];
  let expected = false;
  beforeHttpSockets((value) => (expected = value));

  net.Socket.prototype.connect = function (...values) {
    const isHttp = expected;
    expected = false;
    const given = Array.isArray(values[0]) ? values[0] : values; // net.connect passes its arguments as one list
    const options = typeof given[0] === "object" ? given[0] : positional(...given);
    const host = options.host || "localhost";
    const place = net.isIPv6(host) ? `[${host}]:${options.port}` : `${host}:${options.port}`;
    if (options.path) {
      if (!String(options.path).startsWith(settings.private)) {
        recordConnection(`unix:${options.path}`);
        if (refuses && !servers.some((server) => server.address() === options.path)) return refuse(this);
      }
    } else if (!(LOOPBACK.includes(host) && ownPorts.includes(Number(options.port)))) {
      if (isHttp && options === given[0] && !neverProxied.includes(host)) {
        given[0] = { ...options, host: proxy.hostname, port: Number(proxy.port), family: 4, localAddress: undefined };
        this.prependOnceListener("connect", () => {
          try {
            askForTunnel(this, place, proxy);
          } catch (error) {
            this.destroy(error);
          }
        });
      } else {
        recordConnection(place);
        const isOwn = LOOPBACK.includes(host) && servers.some((server) => server.address()?.port === Number(options.port));
        if (refuses && !isOwn) return refuse(this);
      }
    }
    return connect.apply(this, values);
  };
}

// Returns the options that `connect(port, host)` or `connect(path)` stands for.
function positional(first, second) {
  if (Number(first) >= 0) return { port: first, host: typeof second === "string" ? second : "" };
  return { path: first };
}

// An MCP server behind `tripup mcp` has the user's own variables back, and is left alone.
if (settings.ports && process.env.HTTP_PROXY?.startsWith("http://tripup:")) reroute(new URL(process.env.HTTP_PROXY));
