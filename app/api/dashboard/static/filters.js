// After Back, a browser shows what was last typed into a form. The list below it goes by the address.
"use strict";

addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("form.filters").forEach((form) => form.reset());
});
