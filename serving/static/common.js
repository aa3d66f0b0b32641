export const byId = (id) => document.getElementById(id);
export const t = (english, japanese) => (document.documentElement.lang === "ja" ? japanese : english);

/** Children that are strings become text, never markup. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

export async function ask(path, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(path, body ? options : {});
  const content = await reply.json();
  if (!reply.ok) throw new Error(content.error);
  return content;
}
