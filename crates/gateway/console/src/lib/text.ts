// Users' text stays text. Preact never reads it as markup, and this keeps it from hiding or reordering what is around it.

import { type ComponentChildren, options } from "preact";

/** Control characters but for tabs and line ends, those that steer the direction of text, and some without width. */
// eslint-disable-next-line no-control-regex
export const HIDDEN = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g;

/** As the command line spells them, such as `\u{202e}`. */
export const visible = (text: string): string => text.replace(HIDDEN, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);

function spell(children: ComponentChildren): ComponentChildren {
  if (typeof children === "string") return visible(children);
  return Array.isArray(children) ? children.map(spell) : children;
}

/** For all text that any component draws from now on, so that none can forget it. */
export function spellOutHiddenCharacters(): void {
  const earlier = options.vnode?.bind(options);
  options.vnode = (node) => {
    if (node.type && node.props.children) node.props.children = spell(node.props.children);
    earlier?.(node);
  };
}

/** A name as SQL takes it, whatever it holds. */
export const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** As SQL compares names. */
export const isSameName = (one: string, other: string): boolean => one.toLowerCase() === other.toLowerCase();

/** Items with commas between. */
export const listOf = (text: string | null): string[] =>
  (text ?? "")
    .split(",")
    .map((it) => it.trim())
    .filter(Boolean);
