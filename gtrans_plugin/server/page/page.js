// Whatever comes from the user or the server goes into the page as text, and never as markup.

const AUTO = "auto";
const ALTERNATIVES = 3;
const LONGEST_WITH_ALTERNATIVES = 250; // characters; those of a longer text differ in too little of it
const MOST_LISTED = 200; // passages to review
const TABLE = /\.[ct]sv$/i;

const ui = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((node) => [node.id.replace(/-(.)/g, (_, c) => c.toUpperCase()), node]),
);
let settings, languages, apiKey, detected, timer, chosenFile, waitingForKey;
let textWork = new AbortController();
let fileWork = new AbortController();

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const asSentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const needReview = (count, noun) => `${counted(count, noun)} ${count === 1 ? "needs" : "need"} review`;
const nameOf = (code) => languages.find((language) => language.code === code)?.name ?? code;
const targetsOf = (code) => languages.flatMap((one) => (code === AUTO || one.code === code ? one.targets : []));

function inBytes(count) {
  const [unit, size] = count >= 1e6 ? ["MB", 1e6] : count >= 1e3 ? ["kB", 1e3] : ["bytes", 1];
  return `${Number((count / size).toFixed(1))} ${unit}`;
}

function say(node, message) {
  node.textContent = message;
  node.hidden = !message;
}

// A browser may forbid storage, and the page then only forgets more.
function stored(storage, name, value) {
  try {
    return value === undefined ? window[storage].getItem(name) : window[storage].setItem(name, value);
  } catch {
    return null;
  }
}

// The server

class Problem extends Error {}

async function request(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch {
    throw new Problem("The server cannot be reached. Check your connection, and that it is still running.");
  }
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (error === "Invalid API key") throw askForKey("That key was not accepted. Check it, and enter it again.");
  if (response.status === 408) throw new Problem("The upload took too long. Try again.");
  if (response.status === 413) throw new Problem("That is more than the server takes at once.");
  if (response.status === 429) throw new Problem("The server is busy. Try again in a moment.");
  if (response.status >= 500 || !error) throw new Problem("Something went wrong on the server. Try again.");
  throw new Problem(asSentence(error.replace(/^Invalid request: /, "").replace(/^\S+\.\w+\b/, "the file $&")));
}

const explained = (error) => (error instanceof Problem ? error.message : "The answer did not arrive. Try again.");

function askForKey(hint) {
  ui.keyForm.hidden = false;
  if (apiKey) Object.assign(ui.keyHint, { textContent: hint, className: "error" });
  apiKey = "";
  stored("sessionStorage", "key", "");
  return new Problem("Enter the API key above to translate.");
}

function commonFields() {
  if (settings.keyRequired && !apiKey) throw askForKey();
  return { source: ui.source.value, target: ui.target.value, api_key: apiKey };
}

async function translation(q, alternatives, signal) {
  const body = JSON.stringify({ q, alternatives, ...commonFields() });
  if (new Blob([body]).size > settings.maxBytes) {
    throw new Problem(`This text is over the limit of ${inBytes(settings.maxBytes)}. Send it in parts, or as a file.`);
  }
  const headers = { "Content-Type": "application/json" };
  return (await request("translate", { method: "POST", headers, body, signal })).json();
}

// Languages

function offer(select, options, wanted) {
  select.replaceChildren(...options.map(({ code, name }) => new Option(name, code, false, code === wanted)));
}

function chooseLanguages(source, target) {
  const byName = [...languages].sort((a, b) => a.name.localeCompare(b.name));
  const sources = byName.filter((language) => language.targets.length);
  const detection = sources.length > 1 ? [{ code: AUTO, name: "Detect language" }] : [];
  offer(ui.source, [...detection, ...sources], source);
  const targets = targetsOf(ui.source.value);
  offer(ui.target, byName.filter((language) => targets.includes(language.code)), target);
  ui.text.lang = ui.source.value === AUTO ? "" : tagOf(ui.source.value);
  stored("localStorage", "languages", `${ui.source.value} ${ui.target.value}`);
  showDetected(undefined);
}

const tagOf = (code) => code.replaceAll("_", "-");
const actualSource = () => (ui.source.value === AUTO ? detected : ui.source.value);

function showDetected(code) {
  detected = code;
  const [first] = ui.source.options;
  if (first.value === AUTO) first.text = code ? `${nameOf(code)} (detected)` : "Detect language";
  ui.swap.disabled = !targetsOf(ui.target.value).includes(actualSource());
}

// Text

function onInput(pause = settings.frontendTimeout) {
  textWork.abort(); // the server drops the work of a request that has gone
  clearTimeout(timer);
  const length = [...ui.text.value].length;
  ui.count.textContent = length ? counted(length, "character") : "";
  ui.clear.hidden = !length;
  fitHeight();
  if (ui.text.value.trim()) {
    ui.translation.setAttribute("aria-busy", "true");
    timer = setTimeout(translateText, pause);
  } else {
    show("");
    showDetected(undefined);
  }
}

function fitHeight() {
  const { scrollY } = window;
  ui.text.style.cssText = "flex: none; height: 0";
  ui.text.style.cssText = `height: ${ui.text.scrollHeight}px`;
  window.scrollTo({ top: scrollY });
}

async function translateText() {
  const { signal } = (textWork = new AbortController());
  const text = ui.text.value;
  let answer;
  try {
    ui.note.textContent = "Translating…";
    answer = await translation(text, 0, signal);
  } catch (error) {
    if (!signal.aborted) showError(error);
    return;
  }
  const best = { text: answer.translatedText, doubts: answer.review.doubts };
  show(best.text, best.doubts);
  showDetected(answer.detectedLanguage?.language);
  if (detected === ui.target.value) ui.note.textContent = `This text is in ${nameOf(detected)} already.`;
  else if (text.length <= LONGEST_WITH_ALTERNATIVES) {
    const more = await translation(text, ALTERNATIVES, signal).catch(() => null); // the translation stands without them
    if (!more || signal.aborted) return;
    const reviews = [more.review, ...more.review.alternatives];
    const texts = [more.translatedText, ...more.alternatives];
    const choices = texts.map((text, at) => ({ text, doubts: reviews[at].doubts }));
    offerAlternatives(choices.filter((choice) => choice.text !== best.text).slice(0, ALTERNATIVES), best);
  }
}

function show(text, doubts = []) {
  const characters = [...text]; // the server counts code points
  const nodes = [];
  let done = 0;
  for (const { start, end, reasons } of doubts) {
    const mark = element("mark", { title: reasons.map(asSentence).join(" ") }, characters.slice(start, end).join(""));
    nodes.push(characters.slice(done, start).join(""), mark);
    done = end;
  }
  ui.translation.replaceChildren(...[...nodes, characters.slice(done).join("")].filter(Boolean));
  ui.translation.lang = text ? tagOf(ui.target.value) : "en";
  ui.translation.setAttribute("aria-busy", "false");
  ui.note.textContent = doubts.length ? needReview(doubts.length, "sentence") : "";
  listDoubts(ui.doubts, doubts);
  ui.review.hidden = !doubts.length;
  ui.copy.hidden = !text;
  ui.others.hidden = ui.retry.hidden = ui.textError.hidden = true;
  ui.translation.hidden = false;
}

function showError(error) {
  show("");
  ui.translation.hidden = true;
  say(ui.textError, explained(error));
  ui.retry.hidden = !ui.keyForm.hidden;
}

function listDoubts(list, doubts) {
  const item = ({ text, place, reasons }) =>
    element(
      "li",
      {},
      element("p", { dir: "auto", lang: tagOf(ui.target.value) }, text),
      element("p", { className: "reason" }, [...(place ? [place] : []), ...reasons].map(asSentence).join(" ")),
    );
  list.replaceChildren(...doubts.slice(0, MOST_LISTED).map(item));
  if (doubts.length > MOST_LISTED) list.append(element("li", {}, `And ${doubts.length - MOST_LISTED} more.`));
}

function withNewWordsBold(text, shown) {
  const words = (whole) => whole.split(/([\s\p{P}]|\p{Ideographic})/u).filter(Boolean);
  const known = new Set(words(shown));
  return words(text).map((word) => (known.has(word) ? word : element("b", {}, word)));
}

function offerAlternatives(choices, shown) {
  const item = (choice, place) => {
    const onclick = () => {
      show(choice.text, choice.doubts);
      offerAlternatives(choices.map((one) => (one === choice ? shown : one)), choice);
      ui.alternatives.children[place].firstChild.focus();
    };
    const properties = { type: "button", dir: "auto", lang: ui.translation.lang, title: "Use this one", onclick };
    return element("li", {}, element("button", properties, ...withNewWordsBold(choice.text, shown.text)));
  };
  ui.alternatives.replaceChildren(...choices.map(item));
  ui.others.hidden = !choices.length;
}

async function copy() {
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(ui.translation.textContent);
  } catch {
    // A page that comes over plain HTTP from another machine has no clipboard API.
    getSelection().selectAllChildren(ui.translation);
    isCopied = document.execCommand("copy");
  }
  ui.copy.textContent = isCopied ? "Copied" : "Selected: copy it now";
  setTimeout(() => (ui.copy.textContent = "Copy"), 2000);
}

// Files

function resetFile() {
  fileWork.abort();
  URL.revokeObjectURL(ui.download.href);
  for (const node of [ui.columnForm, ui.fileOutcome, ui.cancel, ui.download, ui.fileError, ui.fileReview]) {
    node.hidden = true;
  }
}

function takeFiles(files) {
  if (!files.length) return;
  resetFile();
  [chosenFile] = files;
  const { name, size } = chosenFile;
  if (files.length > 1) say(ui.fileError, "Drop one file at a time.");
  else if (!settings.supportedFilesFormat.some((extension) => name.toLowerCase().endsWith(extension))) {
    say(ui.fileError, `${name} is not one of the kinds of file that can be translated.`);
  } else if (size > settings.maxFileBytes) {
    say(ui.fileError, `${name} is over the limit of ${inBytes(settings.maxFileBytes)}.`);
  } else {
    ui.column.value = ""; // if a table's column is not plain, the answer lists its headers
    translateFile();
  }
  ui.drop.scrollIntoView({ block: "nearest" });
}

async function translateFile() {
  resetFile();
  const { signal } = (fileWork = new AbortController());
  const file = chosenFile;
  const isTable = TABLE.test(file.name);
  try {
    const fields = { ...commonFields(), column: isTable ? ui.column.value : "", file };
    const body = new FormData();
    for (const [name, value] of Object.entries(fields)) body.append(name, value);
    ui.fileStatus.textContent = `Translating ${file.name}…`;
    ui.fileOutcome.hidden = ui.cancel.hidden = false;
    const answer = await (await request("translate_file", { method: "POST", body, signal })).json();
    // Behind a proxy, the server may not know its own address.
    const ticket = answer.translatedFileUrl.split("/").pop();
    const content = await (await request(`download_file/${ticket}`, { signal })).blob();
    const download = file.name.replace(/\.pot$/i, ".po").replace(/\.[^.]*$/, (extension) => `.${fields.target}${extension}`);
    Object.assign(ui.download, { href: URL.createObjectURL(content), download, hidden: false });
    ui.fileStatus.textContent = `${download} is ready, in ${nameOf(fields.target)}.`;
    ui.cancel.hidden = true;
    const { doubts } = answer.review;
    ui.fileReview.firstElementChild.textContent = needReview(doubts.length, "passage");
    listDoubts(ui.fileDoubts, doubts);
    ui.fileReview.hidden = !doubts.length;
    ui.download.click();
  } catch (error) {
    if (signal.aborted) return;
    resetFile();
    say(ui.fileError, explained(error));
    waitingForKey = ui.keyForm.hidden ? undefined : file;
    ui.columnForm.hidden = !isTable;
    if (isTable && ui.keyForm.hidden) ui.column.focus();
  }
}

// Start

function listen() {
  ui.text.oninput = () => onInput();
  ui.retry.onclick = () => onInput(0);
  ui.copy.onclick = copy;
  ui.clear.onclick = () => {
    ui.text.value = "";
    ui.text.focus();
    onInput();
  };
  ui.source.onchange = ui.target.onchange = () => {
    chooseLanguages(ui.source.value, ui.target.value);
    onInput(0);
  };
  ui.swap.onclick = () => {
    const isCurrent = ui.translation.getAttribute("aria-busy") !== "true";
    ui.text.value = (isCurrent && ui.translation.textContent) || ui.text.value;
    chooseLanguages(ui.target.value, actualSource());
    onInput(0);
  };
  ui.keyForm.onsubmit = (event) => {
    event.preventDefault();
    stored("sessionStorage", "key", (apiKey = ui.key.value));
    ui.keyForm.hidden = true;
    ui.keyForm.reset();
    ui.text.focus();
    onInput(0);
    if (waitingForKey && waitingForKey === chosenFile) translateFile();
    waitingForKey = undefined;
  };
  ui.choose.onclick = () => ui.file.click();
  ui.cancel.onclick = resetFile;
  ui.file.onchange = () => {
    takeFiles([...ui.file.files]);
    ui.file.value = ""; // so that the same file can be chosen again
  };
  ui.columnForm.onsubmit = (event) => {
    event.preventDefault();
    translateFile();
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") takeFiles([...event.dataTransfer.files]);
    });
  }
  addEventListener("resize", fitHeight);
}

async function start() {
  try {
    const answers = ["frontend/settings", "languages"].map(async (path) => (await request(path)).json());
    [settings, languages] = await Promise.all(answers);
  } catch (error) {
    ui.retry.onclick = () => location.reload();
    return showError(error);
  }
  const { source, target } = settings.language;
  const [lastSource, lastTarget] = (stored("localStorage", "languages") ?? "").split(" ");
  const isServed = targetsOf(lastSource).includes(lastTarget);
  chooseLanguages(isServed ? lastSource : source.code, isServed ? lastTarget : target.code);
  ui.file.accept = settings.supportedFilesFormat.join(",");
  const kinds = settings.supportedFilesFormat.map((extension) => extension.slice(1)).join(", ");
  ui.formats.textContent = `Choose one or drop it here, up to ${inBytes(settings.maxFileBytes)}: ${kinds}.`;
  apiKey = stored("sessionStorage", "key") ?? "";
  listen();
  if (settings.keyRequired && !apiKey) {
    askForKey();
    ui.key.focus();
  }
  onInput(0);
}

start();
