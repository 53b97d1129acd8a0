// A preview and its Erase button belong to the value that was previewed, so they go as soon as another is typed.

import { on } from "./app.js";

on("input", "#erase-search", () => document.getElementById("erase-preview")?.remove());
