// The HTTP API. Paths are relative, so the page also works behind a proxy's prefix.

const TOKEN = "fairlog-token";
const LARGEST_PAGE = 1000;
const PATIENCE_MS = 60_000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

/** `parts` are the path's segments after /v1/pools. Parameters that are empty are left out. */
export async function get(parts, query = {}) {
  const path = ["v1", "pools", ...parts].map(encodeURIComponent).join("/");
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await fetch(`${path}?${search}`, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ message: response.statusText }));
  throw new Refusal(response.status, problem.message);
}

export async function getAll(parts) {
  const items = [];
  let after;
  do {
    const page = await get(parts, { limit: LARGEST_PAGE, after });
    items.push(...page.items);
    after = page.next;
  } while (after);
  return items;
}
