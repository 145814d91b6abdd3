/*
 * record_edit.h
 *		A change to a single record, which is cheaper to log than an IndexPageEdit.
 */
#ifndef VSEARCH_PAGE_RECORD_EDIT_H
#define VSEARCH_PAGE_RECORD_EDIT_H

#include "page/page.h"

/* Initialize it as {file}, and call record_edit_finish() before unlocking the page. */
typedef struct RecordEdit
{
	const IndexFile *file;
	Buffer buffer;
	RecordId id;
	char *copy; /* of the record; NULL until the first change, and during a build */
} RecordEdit;

extern void *record_edit_modify(RecordEdit *edit, Buffer buffer, RecordId id);
extern void record_edit_finish(RecordEdit *edit);

#endif
