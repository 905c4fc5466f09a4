// Questions to the server.
export const RETRY_MILLISECONDS = 500; // While the server is still reading a table.
let stamp = "";

export function address(question, query = {}) {
  const given = Object.entries({ ...query, stamp }).filter(([, value]) => value !== "");
  return `api/${question}?${new URLSearchParams(given)}`;
}

export async function request(question, query) {
  const reply = await fetch(address(question, query)).catch(() => {
    throw new Error("The viewer has stopped. Run `elsewise view` again, and open its new address.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

export const ask = async (question, query) => (await request(question, query)).json();

export async function open() {
  const about = await ask("about");
  stamp = about.stamp;
  return about;
}

/** Show what went wrong, or with no error take the message away. */
export function showFault(error) {
  const line = document.getElementById("fault");
  line.hidden = !error;
  line.textContent = error?.message ?? "";
}

/**
 * Return a function that calls `load`, and then `use` unless it has been called again meanwhile.
 * One load runs at a time, so a key that is held down does not pile up requests.
 */
export function latestOnly(load, use) {
  let wanted = null;
  let running = null;
  async function run() {
    try {
      while (wanted) {
        const given = wanted;
        wanted = null;
        try {
          const loaded = await load(...given);
          if (!wanted) await use(loaded, ...given);
        } catch (error) {
          if (!wanted) showFault(error);
        }
      }
    } finally {
      running = null;
    }
  }
  return (...given) => {
    wanted = given;
    return (running ??= Promise.resolve().then(run));
  };
}
