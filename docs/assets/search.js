// The search engine splits words at a hyphen, and reads a leading one as "without". So in the index
// and in each query, a flag such as --max-steps is spelt with non-breaking hyphens.
const joinFlags = (text) => text.replace(/--[\w-]*/g, (flag) => flag.replaceAll("-", "\u2011"));

window.Worker = class extends window.Worker {
  postMessage({ type, data }) {
    if (typeof data === "string") data = joinFlags(data);
    else for (const section of data.docs) section.text = joinFlags(section.text);
    super.postMessage({ type, data });
  }
};
