// Package crash tests what survives: killed servers, power cuts, failing disks,
// and the files that a start may find.
package crash
