// Quantities, counts and times, for people.

const BINARY = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const SCALES = {
  n: 1e-9, u: 1e-6, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, E: 1e18,
  ...Object.fromEntries(BINARY.map((suffix, power) => [suffix, 1024 ** (power + 1)])),
};
const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clockTime = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const fullTime = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

export function parseQuantity(quantity = 0) {
  const [, digits, suffix] = /^(.*?)([A-Za-z]*)$/.exec(String(quantity));
  return Number(digits) * (SCALES[suffix] ?? 1);
}

export function amount(resource, value) {
  const power = Math.min(Math.floor(Math.log2(value) / 10), BINARY.length);
  if (power > 0 && /memory$|storage$|^hugepages-/.test(resource)) {
    return plain.format(value / 1024 ** power) + BINARY[power - 1];
  }
  return (value < 1 ? precise : value < 1e5 ? plain : compact).format(value);
}

export const count = (number) => plain.format(number);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A member of weight 0 that borrows has the largest 64-bit integer. */
export const share = (value) => (value > 2 ** 62 ? "∞" : count(value));

export const clock = (time) => clockTime.format(new Date(time));
export const dateAndClock = (time) => fullTime.format(new Date(time));

export function age(since, now) {
  const seconds = Math.max(0, (new Date(now) - new Date(since)) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

export function few(names, most = 2) {
  const more = names.length - most;
  return names.slice(0, most).join(", ") + (more > 0 ? ` +${more}` : "");
}

/** The nodes of an assignment or, in a pool without them, its flavors. */
export function placement(assignment = []) {
  const nodes = assignment.flatMap((entry) => Object.keys(entry.nodes ?? {}));
  const flavors = assignment.flatMap((entry) => Object.values(entry.flavors));
  return few([...new Set(nodes.length ? nodes : flavors)]);
}

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
