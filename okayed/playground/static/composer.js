import { h } from "./dom.js";
import { act, place, world } from "./session.js";

/** Turns a form into a message box with @mentions, and a draft for each place it is used in. */
export function composer(form, { label, inThread, onSent }) {
  const box = h("textarea", { rows: 1, ariaLabel: label });
  const list = h("div.people", { role: "listbox", ariaLabel: "People", hidden: true });
  const drafts = new Map();
  let [draftKey, matches, active] = ["", [], 0];
  form.append(list, box, h("button.send", { ariaLabel: inThread ? "Send reply" : "Send" }, "➤"));

  const partial = () => /(?<!\S)@([\w-]*)$/.exec(box.value.slice(0, box.selectionStart));

  function offer(found, index = 0) {
    [matches, active] = [found, index];
    list.hidden = !found.length;
    list.replaceChildren(...found.map((each, at) => {
      const onmousedown = (event) => {
        event.preventDefault();
        complete(each);
      };
      return h("div", { role: "option", ariaSelected: String(at === index), onmousedown }, h("b", {}, `@${each.handle}`), " ", each.name);
    }));
  }

  function complete({ handle }) {
    box.setRangeText(`@${handle} `, partial().index, box.selectionStart, "end");
    offer([]);
  }

  async function send(text) {
    const thread = inThread ? place.thread : null;
    const sent = await act("send", { text, thread });
    if (sent) onSent(sent.ts);
    return sent;
  }

  box.oninput = () => {
    const typed = partial()?.[1].toLowerCase();
    const everyone = [...world.users, ...world.groups].sort((a, b) => (b.id === world.bot) - (a.id === world.bot));
    offer(typed === undefined ? [] : everyone.filter(({ handle }) => handle.startsWith(typed)).slice(0, 6));
  };
  box.onblur = () => offer([]);
  box.onkeydown = (event) => {
    if (event.isComposing) return;
    const choosing = matches.length && partial();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (choosing && step) offer(matches, (active + step + matches.length) % matches.length);
    else if (choosing && ["Enter", "Tab"].includes(event.key)) complete(matches[active]);
    else if (choosing && event.key === "Escape") offer([]);
    else if (event.key === "Enter" && !event.shiftKey) form.requestSubmit();
    else return;
    event.preventDefault();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const [text, key] = [box.value, draftKey];
    box.value = "";
    if (!text.trim() || (await send(text))) return;
    if (key === draftKey) box.value = text + box.value;
    else drafts.set(key, text);
  };

  function moveTo(key, placeholder) {
    box.placeholder = placeholder;
    if (key === draftKey) return;
    drafts.set(draftKey, box.value);
    [draftKey, box.value] = [key, drafts.get(key) ?? ""];
  }

  const isTyping = () => document.activeElement === box && Boolean(box.value);

  return { send, moveTo, isTyping };
}
