import { ask as askServer, byId, make, t } from "./common.js";
import { fill, pick } from "./dialogs.js";

const settings = JSON.parse(byId("desk").dataset.settings);
const ask = (path, body) => askServer(path, { ...body, file: settings.file });
const DECISIONS = {
  suggest: t("suggested", "候補あり"), unsure: t("unsure", "不明"), new: t("probably new", "新規の可能性"),
  auto: t("linked automatically", "自動で紐付け"), rule: t("linked by a rule", "ルールで紐付け"), person: t("decided", "確認済み"),
};
const percent = (share) => `${(100 * share).toFixed(1)}%`;

let queue = { items: [], audits: [] };
let current = null;
let seen = 0;
const skipped = new Set();
const unsaved = new Set();
const done = [];
// Writes go out in order and in the background, so the operator never waits for the registry.
let writing = Promise.resolve();
let pending = 0;
let failedRows = [];

function say(text, failed = false) {
  Object.assign(byId("message"), { textContent: text, className: failed ? "failed" : "" });
}

function describeMaster(master) {
  return [
    make("span", {}, make("b", {}, master.name), " ", make("span", { className: "soft" }, master.id)),
    make("span", { className: "soft" }, master.confidence == null ? "" : percent(master.confidence)),
    make("span", { className: "soft examples" }, master.examples.join("  |  ")),
  ];
}

function describeRecord(item) {
  return [
    make("b", {}, item.records[0][settings.title]),
    make("span", { className: "soft" }, DECISIONS[item.decision]),
    make("span", { className: "soft examples" }, otherCells(item.records[0]).slice(0, 120), item.linked && ` → ${item.linked.name}`),
  ];
}

const brief = (cell) => cell.replace(/^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d):00(\.0+)?/, "$1 $2");
const otherCells = (record) => Object.entries(record).filter(([name, cell]) => cell && name !== settings.title).map(([, cell]) => brief(cell)).join(" · ");

function show(item) {
  current = item;
  const tag = (text, kind = "") => make("span", { className: `tag ${kind}` }, text);
  const more = item && item.rows.length - item.records.length;
  const parts = !item ? [make("h2", {}, t("Nothing is waiting.", "確認待ちのレコードはありません。"))] : [
    item.audit && tag(t("audit", "抜き取り検査"), "audit"),
    tag(DECISIONS[item.decision] + (item.linked ? `: ${item.linked.name}` : "")),
    item.rows.length > 1 && tag(t(`${item.rows.length} alike records`, `類似 ${item.rows.length} 件をまとめて確認`)),
    make("h2", {}, item.records[0][settings.title] || t("(no title)", "（タイトルなし）")),
    ...item.records.map((record, n) => make("p", { className: "soft" }, n > 0 && `${record[settings.title]} · `, otherCells(record))),
    more > 0 && make("p", { className: "soft" }, t(`and ${more} more`, `ほか ${more} 件`)),
  ];
  byId("record").replaceChildren(...parts.filter(Boolean));
  byId("candidates").replaceChildren(...(item?.candidates ?? []).map((master, n) =>
    make("button", { className: "choice", onclick: () => link(master) }, make("kbd", {}, `${n + 1}`), describeMaster(master))));
}

function next() {
  const isOpen = (item) => !item.rows.some((row) => skipped.has(row) || unsaved.has(row));
  const [waiting, audit] = [queue.items.find(isOpen), queue.audits.find(isOpen)];
  show((seen % settings.auditEvery === settings.auditEvery - 1 ? audit ?? waiting : waiting ?? audit) ?? null);
}

async function refresh() {
  queue = await ask("api/queue", { rows: [...skipped, ...unsaved] });
  const { waiting, audits_waiting: audits, decided, precision } = queue;
  byId("counts").textContent = t(`${waiting} waiting · ${audits} to audit · ${decided} decided`, `確認待ち ${waiting} 件 · 検査待ち ${audits} 件 · 確認済み ${decided} 件`);
  const { right, count, low, high, promised } = precision ?? {};
  byId("precision").textContent = !precision ? t("No automatic link has been audited yet.", "自動の紐付けはまだ検査していません。") : t(
    `Audited precision ${percent(right / count)} (${right} of ${count}; 95% interval ${percent(low)}–${percent(high)}; promised ${percent(promised)})`,
    `検査での適合率 ${percent(right / count)}（${count} 件中 ${right} 件、95% 区間 ${percent(low)}〜${percent(high)}、保証値 ${percent(promised)}）`);
  if (!current) next();
}

/** `step` is what undo needs: the item that was shown, and the edits once they are written. */
function write(body, step, message) {
  const rows = step?.item?.rows ?? [];
  pending++;
  writing = writing.then(async () => {
    try {
      const saved = await ask("api/edit", body());
      if (step) Object.assign(step, saved);
      if (!failedRows.some((row) => !unsaved.has(row))) say(message);
    } catch (error) {
      if (done.includes(step)) done.splice(done.indexOf(step), 1);
      say(t(`Not saved. ${error.message}`, `保存できませんでした。${error.message}`), true);
      rows.forEach((row) => unsaved.delete(row));
      failedRows = rows; // They come back in the queue, and the message stays until they are decided again.
    }
    if (--pending === 0 || !current) await refresh().catch((error) => say(error.message, true));
  });
}

function decide(item, body, message) {
  const step = { item };
  item.rows.forEach((row) => unsaved.add(row));
  done.push(step);
  write(() => ({ ...body, rows: step.item.rows }), step, message);
  seen++;
  next();
}

function change(body, message) {
  done.push({});
  write(() => body, done.at(-1), message);
  show(null);
}

const link = (master, item = current) => item && master && decide(item, { master: master.id }, t(`Linked to ${master.name}.`, `「${master.name}」に紐付けました。`));
const pickMaster = (heading) => pick(heading, (query) => ask("api/masters", { query }), describeMaster);

async function create() {
  const item = current;
  const given = await fill(t("New master", "マスターを作成"), [
    { name: "name", label: t("Name", "名前"), value: current.title },
    { name: "master", label: t("Id, if it has one", "ID（任意）"), value: "" },
  ]);
  if (given) decide(item, { action: "create", ...given }, t(`Created ${given.name}.`, `「${given.name}」を作成しました。`));
}

function skip() {
  current.rows.forEach((row) => skipped.add(row));
  done.push({ item: current, isSkip: true });
  seen++;
  next();
  if (!current && !pending) refresh();
}

function undo() {
  const step = done.pop();
  if (!step) return say(t("There is nothing to undo.", "元に戻す操作はありません。"));
  step.item?.rows.forEach((row) => { skipped.delete(row); unsaved.delete(row); });
  if (!step.isSkip) write(() => ({ action: "undo", edits: step.edits ?? [] }), null, t("Undone.", "元に戻しました。"));
  show(step.item ?? null);
}

async function makeRule() {
  await writing;
  const step = done.findLast((one) => one.item && one.master);
  if (!step) return say(t("Decide a record first; the rule is made from that decision.", "先にレコードを確認してください。その内容からルールを作ります。"));
  const fields = [{ name: "title", label: t("Title contains", "タイトルに含む"), value: step.item.title }];
  fields.push(...settings.categories.map((name) => ({ name, label: name, value: step.item.records[0][name] ?? "" })));
  const conditions = await fill(t(`A rule that links to ${step.master}`, `${step.master} に紐付けるルール`), fields, async (conditions) => {
    const { settles, alters, altered } = await ask("api/effect", { master: step.master, conditions });
    return [
      make("p", {}, t(`It would settle ${settles} waiting records, and alter ${alters} links.`, `確認待ちの ${settles} 件を紐付け、既存の紐付け ${alters} 件を変更します。`)),
      make("ul", {}, altered.map(({ title, master }) => make("li", {}, `${title} → ${master.name} (${master.id})`))),
    ];
  });
  if (conditions) change({ action: "rule", master: step.master, conditions }, t("The rule is in force.", "ルールを追加しました。"));
}

async function findRecord() {
  const item = await pick(t("Find a record to relink", "紐付けを直すレコードを検索"), (query) => ask("api/records", { query }), describeRecord);
  if (item) show(item);
}

async function merge() {
  const gone = await pickMaster(t("Merge which master?", "統合するマスターを選択"));
  const kept = gone && await pickMaster(t(`Merge ${gone.name} into which master?`, `「${gone.name}」の統合先を選択`));
  if (kept) change({ action: "merge", master: gone.id, into: kept.id }, t(`Merged ${gone.name} into ${kept.name}.`, `「${gone.name}」を「${kept.name}」に統合しました。`));
}

const ON_A_RECORD = {
  Enter: () => link(current.candidates[0]),
  ...Object.fromEntries([0, 1, 2].map((n) => [n + 1, () => link(current.candidates[n])])),
  "/": async (item = current) => link(await pickMaster(t("Link to which master?", "紐付け先のマスターを検索")), item),
  n: create,
  x: () => decide(current, { master: null }, t("Left without a master.", "該当なしにしました。")),
  s: skip,
};
const ANY_TIME = { u: undo, r: makeRule, f: findRecord, m: merge };
const actionOf = (key) => ANY_TIME[key] ?? (current && ON_A_RECORD[key]);

document.onkeydown = (event) => {
  const isElsewhere = event.target.closest("dialog") || (event.key === "Enter" && event.target.closest("button, a"));
  const action = actionOf(event.key);
  if (!action || isElsewhere || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
for (const button of byId("keys").children) button.onclick = () => { button.blur(); actionOf(button.dataset.key)?.(); };
// A closed dialog keeps the focus for a moment, and would swallow the next key.
for (const dialog of document.querySelectorAll("dialog")) dialog.onkeyup = dialog.onclose = () => dialog.open || document.activeElement.blur();
window.onbeforeunload = (event) => { if (pending) event.preventDefault(); };
refresh().catch((error) => say(error.message, true));
