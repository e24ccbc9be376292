// The groups' names: typed on the cards, shown everywhere, and saved as names.csv.

const names = data.groups ? [...data.groups.names] : [];
const groupName = group => names[group] || `group ${group}`;
const sameName = (first, second) => first.normalize("NFKC").toLowerCase() === second.normalize("NFKC").toLowerCase();

function namesFile() {
  const cell = value => `"${String(value).replace(/^(?![+-][\d.]+$)[=+\-@]/, "'$&").replaceAll('"', '""')}"`;  // never a formula
  const rows = [...names.map((name, group) => [group, name, data.groups.identity]), ...data.groups.others];
  return "\ufeffgroup,name,grouping\n" + rows.map(([group, ...text]) => `${group},${text.map(cell)}\n`).join("");
}

function showNames() {
  for (const place of document.querySelectorAll("[data-name]")) place.textContent = groupName(place.dataset.name);
  const cards = [...document.querySelectorAll(".card")].map(card => [card, +card.dataset.group]);
  for (const [card, group] of cards) {
    const alike = cards.filter(([, other]) => other !== group && names[group] && sameName(names[group], names[other]));
    card.querySelector(".merging").textContent = alike.length ? `Will be merged with ${alike.map(([, other]) => other).join(", ")}` : "";
  }
}

function rename(groups, name) {
  for (const group of groups) names[group] = name.trim().replace(/\s+/g, " ");
  byId("save").classList.add("unsaved");
  showNames();
  document.dispatchEvent(new Event("renamed"));
}

if (data.groups) {
  for (const card of document.querySelectorAll(".card")) {
    const members = JSON.parse(card.dataset.members);
    card.querySelector("input").addEventListener("input", ({ target }) => rename(members, target.value));
    card.querySelector(".separate")?.addEventListener("click", ({ target }) => {
      rename(members.splice(1), "");
      target.replaceWith("They will be separate once the names are saved.");
    });
  }
  byId("save").addEventListener("click", () => {
    element("a", { href: URL.createObjectURL(new Blob([namesFile()], { type: "text/csv" })), download: "names.csv" }).click();
    byId("save").classList.remove("unsaved");
  });
  addEventListener("beforeunload", event => byId("save").classList.contains("unsaved") && event.preventDefault());
}
