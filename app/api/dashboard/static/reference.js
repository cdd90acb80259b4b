// In a file, since the content security policy allows no inline script.
const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();
SwaggerUIBundle({ url: "/openapi.json", dom_id: "#reference", deepLinking: true });
