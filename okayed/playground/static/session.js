import { toast } from "./dom.js";

// The link's secret is kept per origin. A cookie would also go to every other port on this machine.
const keyInLink = new URLSearchParams(location.hash.slice(1)).get("key");
if (keyInLink) localStorage.setItem("key", keyInLink);
addEventListener("hashchange", () => location.hash && location.reload());

/** Who is looking, and at what. */
export const place = {
  user: "UREQUESTER",
  channel: "CINCIDENTS",
  thread: null,
  home: false,
  ...JSON.parse(sessionStorage.getItem("place")),
  ...(history.state ?? permalink(location.href)?.place),
};
remember("replaceState");

/** The workspace as the server last described it. */
export const world = {};

export function permalink(address) {
  const url = URL.parse(address);
  const match = url?.port === location.port && /^\/archives\/(\w+)\/p(\d+)(\d{6})$/.exec(url.pathname);
  if (!match || !["127.0.0.1", "localhost"].includes(url.hostname)) return null;
  const ts = `${match[2]}.${match[3]}`;
  return { ts, place: { channel: match[1], thread: url.searchParams.get("thread_ts") ?? ts, home: false } };
}

/** The history leaves out who is looking, so that Back never changes that. */
function remember(how) {
  const { channel, thread, home } = place;
  sessionStorage.setItem("place", JSON.stringify(place));
  history[how]({ channel, thread, home }, "", "/");
}

/** Move, as a step that Back undoes. With `replace`, the place that is left is forgotten. */
export function go(change, { replace = false } = {}) {
  const isNew = Object.entries(change).some(([key, value]) => place[key] !== value);
  Object.assign(place, change);
  remember(isNew && !replace ? "pushState" : "replaceState");
  dispatchEvent(new Event("moved"));
}

addEventListener("popstate", ({ state }) => state && go(state, { replace: true }));

export async function ask(action, fields, signal) {
  const response = await fetch(`/page/${action}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${localStorage.getItem("key")}` },
    body: JSON.stringify({ user: place.user, channel: place.channel, ...fields }),
    signal,
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

/** Do something as the current person. A refusal is shown, and gives null. */
export async function act(action, fields) {
  try {
    return await ask(action, fields);
  } catch (error) {
    toast(error.status ? error.message : "The playground is not running. Start okayed, then try again.");
    return null;
  }
}
