#pragma once

// Meta's checkpoints have no chat template. These render the prompts that its models were tuned on.
namespace troupe {

constexpr const char* llama3_chat_format = R"({{ bos_token }}
{%- for message in messages -%}
  {%- set role = 'ipython' if message.role == 'tool' else message.role -%}
  {{ '<|start_header_id|>' + role + '<|end_header_id|>\n\n' + message.content | trim + '<|eot_id|>' }}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}
{%- endif -%})";

constexpr const char* llama2_chat_format = R"({%- set has_system = messages[0].role == 'system' -%}
{%- set turns = messages[1:] if has_system else messages -%}
{%- if not turns -%}
  {{ raise_exception('a Llama 2 chat needs a user message') }}
{%- endif -%}
{%- for message in turns -%}
  {%- if message.role != ['user', 'assistant'][loop.index0 % 2] -%}
    {{ raise_exception('in a Llama 2 chat, user and assistant take turns after any system message') }}
  {%- elif message.role == 'assistant' -%}
    {{ ' ' + message.content | trim + ' ' + eos_token }}
  {%- else -%}
    {%- set lead = '<<SYS>>\n' + messages[0].content + '\n<</SYS>>\n\n' if has_system and loop.first else '' -%}
    {{ bos_token + '[INST] ' + (lead + message.content) | trim + ' [/INST]' }}
  {%- endif -%}
{%- endfor -%})";

}  // namespace troupe
