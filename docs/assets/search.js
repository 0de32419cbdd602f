// The search engine splits words at a hyphen, and reads a leading one as "without". So in the index
// and in each query, a flag such as --max-steps is spelt with non-breaking hyphens.
const joinFlags = (text) => text.replace(/--[\w-]*/g, (flag) => flag.replaceAll("-", "\u2011"));

// A newcomer's words are more often meant for a guide than for the project's own pages.
const boostOf = (page) => (/^guide/.test(page) ? 2 : /^(upgrading|architecture)/.test(page) ? 0.2 : 1);

window.Worker = class extends window.Worker {
  postMessage({ type, data }) {
    if (typeof data === "string") data = joinFlags(data);
    else
      for (const section of data.docs) {
        section.text = joinFlags(section.text);
        section.boost = boostOf(section.location);
      }
    super.postMessage({ type, data });
  }
};
