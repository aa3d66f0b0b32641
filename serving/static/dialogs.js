import { byId, make } from "./common.js";

/** Resolves to what `find` gave and the operator chose with the arrow keys and Enter, or to null. */
export function pick(heading, find, describe) {
  const dialog = byId("picker");
  const [title, input, list] = dialog.children;
  let found = [];
  let active = 0;
  let loading;
  return new Promise((resolve) => {
    const choose = (one) => { dialog.close(); resolve(one); };
    const draw = () => {
      list.replaceChildren(...found.map((one, n) =>
        make("button", { className: n === active ? "choice active" : "choice", onclick: () => choose(one) }, make("span"), describe(one))));
      list.children[active]?.scrollIntoView({ block: "nearest" });
    };
    input.oninput = () => {
      const mine = (loading = find(input.value).then((results) => {
        if (loading !== mine) return;
        [found, active] = [results, 0];
        draw();
      }));
    };
    input.onkeydown = async (event) => {
      if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Escape") return choose(null);
      await loading; // A quick typist's Enter is meant for the results of all that was typed.
      if (event.key === "Enter") return found.length && choose(found[active]);
      active = (active + (event.key === "ArrowDown" ? 1 : found.length - 1)) % (found.length || 1);
      draw();
    };
    dialog.oncancel = () => resolve(null);
    [title.textContent, input.value] = [heading, ""];
    draw();
    dialog.showModal();
    input.oninput();
  });
}

/** Resolves to the fields' values, or to null. `explain` says what they would do, and must have done so before Enter counts. */
export function fill(heading, fields, explain = async () => []) {
  const dialog = byId("asker");
  const inputs = fields.map(({ name, value }) => make("input", { name, value, autocomplete: "off" }));
  const values = () => Object.fromEntries(inputs.map((input) => [input.name, input.value]));
  let explained;
  const update = async () => {
    const asked = JSON.stringify(values());
    const note = await explain(values()).catch((error) => [error.message]);
    if (asked !== JSON.stringify(values())) return;
    explained = asked;
    byId("note").replaceChildren(...note);
  };
  dialog.querySelector("h2").textContent = heading;
  dialog.querySelector(".line").replaceChildren(...fields.map(({ label }, n) => make("label", {}, label, inputs[n])));
  byId("note").replaceChildren();
  dialog.oninput = update;
  dialog.showModal();
  update();
  return new Promise((resolve) => {
    dialog.oncancel = () => resolve(null);
    dialog.onsubmit = (event) => {
      event.preventDefault();
      if (explained !== JSON.stringify(values())) return;
      dialog.close();
      resolve(values());
    };
  });
}
