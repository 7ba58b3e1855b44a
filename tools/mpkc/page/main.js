// Assemble.cmake puts this after the other scripts.

document.body.classList.toggle("untimed", !isTimed);
showSummary();
showFloor();
showGraph();
if (isTimed) showTimeline();
showMemory();
showDetails();
