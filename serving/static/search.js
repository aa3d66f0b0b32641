import { ask, byId, make, t } from "./common.js";

const LONGEST_SIDE = 768;
const first = JSON.parse(byId("results").dataset.first);
let start = null;
let latest = 0;

function show(results) {
  const cards = results.map((result) =>
    make("button", { className: "result", title: t("Search from this item", "この商品から検索"), onclick: () => startFromItem(result) },
      make("img", { src: `photos/${result.photo}`, alt: "" }),
      make("b", {}, result.caption),
      make("span", { className: "soft" }, result.text || result.key)));
  byId("results").replaceChildren(...cards);
}

async function search() {
  const number = ++latest;
  const query = { ...start, text: byId("text").value.trim(), add: byId("add").value.trim(), remove: byId("remove").value };
  const chosen = [...document.querySelectorAll("select")].filter((filter) => filter.value);
  const where = Object.fromEntries(chosen.map((filter) => [filter.name, filter.value]));
  if (!start && !query.text && !query.add) query.text = Object.values(where).join(" ");
  let results = first;
  let message = "";
  try {
    if (start || query.text || query.add) ({ results } = await ask("search", { instances: [query], k: 24, where, details: true }));
    if (!results.length) message = t("Nothing matches these filters.", "条件に合う商品はありません。");
  } catch (error) {
    [results, message] = [[], error.message];
  }
  if (number !== latest) return;
  byId("message").textContent = message;
  show(results);
}

function startFrom(query, picture) {
  start = query;
  byId("start").hidden = !query;
  if (query) byId("start").querySelector("img").src = picture;
  if (query) byId("text").value = "";
  scrollTo(0, 0);
  search();
}

function startFromItem(result) {
  byId("add").value = byId("remove").value = "";
  startFrom({ item: result.key }, `photos/${result.photo}`);
}

/** A phone's photo is over an endpoint's limit on bodies, and the encoder needs few pixels. */
async function startFromFile(file) {
  try {
    const bitmap = await createImageBitmap(file);
    const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
    const canvas = make("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "#fff" });
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    const address = canvas.toDataURL("image/jpeg", 0.92);
    startFrom({ image: address.split(",")[1] }, address);
  } catch {
    byId("message").textContent = t("This file is not a photo that the browser can open.", "この画像はブラウザーで開けません。");
  }
  byId("file").value = "";
}

byId("query").onsubmit = (event) => { event.preventDefault(); search(); };
for (const filter of document.querySelectorAll("select")) filter.onchange = search;
byId("clear").onclick = () => startFrom(null);
byId("file").onchange = (event) => startFromFile(event.target.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) startFromFile(event.dataTransfer.files[0]);
};
show(first);
