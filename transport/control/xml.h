/* Finds and changes the elements of what `lttng save` writes. Each function that finds one takes NULL for none. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

#include <inttypes.h>
#include <libxml/parser.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline xmlDoc *gw_xml_read(const char *xml, size_t len, struct gw_error *err)
{
    xmlDoc *saved = xmlReadMemory(xml, (int)len, NULL, NULL,
                                  XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING | XML_PARSE_NOBLANKS);
    if (!saved)
        gw_error_add(err, "what the session daemon has saved of it is not XML");
    return saved;
}

/* The first element of that name, from this node on. */
static inline xmlNode *gw_xml_seek(xmlNode *node, const char *name)
{
    while (node && (node->type != XML_ELEMENT_NODE || strcmp((const char *)node->name, name) != 0))
        node = node->next;
    return node;
}

static inline xmlNode *gw_xml_child(const xmlNode *parent, const char *name)
{
    return parent ? gw_xml_seek(parent->children, name) : NULL;
}

/* The next of an element's siblings that has its name. */
static inline xmlNode *gw_xml_next(const xmlNode *node)
{
    return node ? gw_xml_seek(node->next, (const char *)node->name) : NULL;
}

/* Goes through the children that are called as the variable is. The one at hand may be removed. */
#define GW_XML_EACH(name, parent)                                                                            \
    for (xmlNode *name = gw_xml_child(parent, #name), *after_##name; after_##name = gw_xml_next(name), name; \
         name = after_##name)

static inline const char *gw_xml_text(const xmlNode *node)
{
    return node && node->children && node->children->content ? (const char *)node->children->content : "";
}

static inline uint64_t gw_xml_number(const xmlNode *parent, const char *name)
{
    return strtoull(gw_xml_text(gw_xml_child(parent, name)), NULL, 10);
}

static inline bool gw_xml_is(const xmlNode *parent, const char *name, const char *text)
{
    return strcmp(gw_xml_text(gw_xml_child(parent, name)), text) == 0;
}

static inline void gw_xml_remove(xmlNode *node)
{
    xmlUnlinkNode(node);
    xmlFreeNode(node);
}

/* Gives a child element a text. It is added if there is none. */
static inline void gw_xml_set(xmlNode *parent, const char *name, const char *text)
{
    xmlNode *node = gw_xml_child(parent, name);
    node = node ? node : gw_checked(xmlNewChild(parent, NULL, BAD_CAST name, NULL));
    xmlNodeSetContent(node, NULL);
    xmlNodeAddContent(node, BAD_CAST text);
}

static inline void gw_xml_set_number(xmlNode *parent, const char *name, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    gw_xml_set(parent, name, text);
}
