#include "core/memory/mailboxes.h"

enum { PAGE_LENGTH = 1024 };

static cudev_status add_page(cudev_mailboxes *set, cudev_context *context, cudev_error *err)
{
    cudev_mailbox *page;
    CUDEV_TRY(context->ops->alloc(context, PAGE_LENGTH * sizeof *page, true, (void **)&page, err));
    page->next = set->pages;
    set->pages = page;
    for (int i = 1; i < PAGE_LENGTH; i++)
        cudev_mailboxes_put_back(set, &page[i]);
    return CUDEV_OK;
}

cudev_status cudev_mailboxes_take(cudev_mailboxes *set, cudev_context *context, cudev_mailbox **out,
                                  cudev_error *err)
{
    if (!set->unused)
        CUDEV_TRY(add_page(set, context, err));
    *out = set->unused;
    set->unused = set->unused->next;
    **out = (cudev_mailbox){0};
    return CUDEV_OK;
}

void cudev_mailboxes_put_back(cudev_mailboxes *set, cudev_mailbox *mailbox)
{
    mailbox->next = set->unused;
    set->unused = mailbox;
}

void cudev_mailboxes_free(cudev_mailboxes *set, cudev_context *context)
{
    if (!set->pages)
        return;
    cudev_error ignored;
    bool entered = context->ops->enter(context, &ignored) == CUDEV_OK;
    for (cudev_mailbox *page; (page = set->pages);) {
        set->pages = page->next;
        context->ops->free(context, page, true);
    }
    set->unused = NULL;
    if (entered)
        context->ops->leave(context);
}
